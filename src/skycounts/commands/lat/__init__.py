"""The `lat` commands."""
