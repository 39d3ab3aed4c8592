"""Backgrounds that may bend, and pixels that share their sources: the default method."""
