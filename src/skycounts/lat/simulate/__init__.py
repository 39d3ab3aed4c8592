"""Simulated photons."""
