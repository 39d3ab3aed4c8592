"""The arithmetic of count probabilities, on plain arrays."""
