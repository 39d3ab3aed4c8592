"""Grids of pixels, the maps on them, and their files."""
