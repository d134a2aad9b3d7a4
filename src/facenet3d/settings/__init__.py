"""Where Hydra stops: from configs and overrides to checked records and built objects."""
