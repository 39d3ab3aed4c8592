"""The components of a sky, and their parameters."""
