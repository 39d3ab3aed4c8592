"""Effective area, PSF and energy dispersion."""
