"""The report of `limits`."""
