"""Photon lists, their cuts and their files."""
