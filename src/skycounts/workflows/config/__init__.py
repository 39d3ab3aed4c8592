"""The configuration files of the commands, as pydantic models."""
