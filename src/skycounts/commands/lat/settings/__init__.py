"""The configurations of the `lat` commands."""
