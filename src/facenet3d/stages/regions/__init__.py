"""Learning landmark-related regions: thesis chapter 5 and the 2011 paper. Lengths are in mm."""
