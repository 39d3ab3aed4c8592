"""The likelihoods of a map of counts."""
