"""Diffuse emission: map cubes, tabulated spectra and single bands."""
