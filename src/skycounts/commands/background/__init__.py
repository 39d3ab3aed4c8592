"""`skycounts background`."""
