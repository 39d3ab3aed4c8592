"""The report of `background`."""
