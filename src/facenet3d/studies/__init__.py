"""What is worked out from a finished output folder."""
