"""From a sky model to the counts that the LAT would see."""
