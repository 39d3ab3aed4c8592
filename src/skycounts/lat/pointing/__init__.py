"""Where the LAT looked, and for how long."""
