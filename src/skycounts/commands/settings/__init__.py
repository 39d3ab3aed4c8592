"""The settings that several commands share."""
