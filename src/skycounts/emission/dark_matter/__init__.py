"""Dark-matter halos, and the photons of annihilation."""
