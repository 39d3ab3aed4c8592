"""The sum of S^2 of point sources, from pairs of photons."""
