"""The reports of `fit`, `simulate` and `calibrate`."""
