"""The default method: a score, calibrated on mock counts."""
