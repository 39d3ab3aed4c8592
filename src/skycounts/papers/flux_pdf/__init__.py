"""The flux-PDF paper."""
