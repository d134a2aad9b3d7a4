"""Locating the landmarks."""
