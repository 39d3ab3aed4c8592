"""The background paper."""
