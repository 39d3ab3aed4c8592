"""The sampler behind evidences and posteriors."""
