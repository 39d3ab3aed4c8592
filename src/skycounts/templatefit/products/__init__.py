"""What a paper reports of one source: its SED, position, extension and light curve."""
