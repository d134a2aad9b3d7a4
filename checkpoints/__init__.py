"""The shipped model bundle and head basis."""
