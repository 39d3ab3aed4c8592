"""Photon-count statistics for gamma-ray searches for dark matter."""

__version__ = "0.1.0.dev0"
