"""`fit`, `simulate` and `calibrate`."""
