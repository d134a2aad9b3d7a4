"""The thesis's tables and figures, on simulated cohorts of its make-up or on a labelled folder."""
