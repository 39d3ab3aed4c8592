"""MADHAT's method and files."""
