"""All that only reproduces a paper."""
