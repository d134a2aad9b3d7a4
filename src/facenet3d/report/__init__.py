"""The pictures and pages that clinicians read."""
