"""Run folders: writing them whole, and reading them back."""
