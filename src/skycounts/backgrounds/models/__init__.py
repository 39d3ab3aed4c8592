"""The background models."""
