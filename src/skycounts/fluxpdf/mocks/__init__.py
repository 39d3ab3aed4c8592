"""Mock skies, and the calibration of a Bayes factor on them."""
