"""The stages in order, the checks behind `status`, and corrections."""
