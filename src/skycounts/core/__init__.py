"""Errors, run folders, threads and progress: what every other layer uses."""
