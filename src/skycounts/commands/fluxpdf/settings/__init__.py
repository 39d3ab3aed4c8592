"""The configurations of `fit`, `simulate` and `calibrate`."""
