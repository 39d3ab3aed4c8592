"""`skycounts pairs`, and its calibration on mock skies."""
