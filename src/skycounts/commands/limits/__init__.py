"""`skycounts limits` and `export-madhat`."""
