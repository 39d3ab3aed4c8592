"""One module for each command: a configuration in, a run folder out."""
