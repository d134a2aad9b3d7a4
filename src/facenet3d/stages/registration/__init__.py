"""Fitting the template to a scan."""
