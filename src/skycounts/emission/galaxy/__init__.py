"""Populations of sources in the Galaxy."""
