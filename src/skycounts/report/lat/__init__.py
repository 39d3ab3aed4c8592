"""The reports of the `lat` commands."""
