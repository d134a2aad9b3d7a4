"""Asymmetry and nose measures (thesis chapters 7 and 8)."""
