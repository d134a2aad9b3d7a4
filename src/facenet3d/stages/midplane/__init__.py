"""The mid-facial plane."""
