"""The joint likelihood of the Fermi-LAT collaboration."""
