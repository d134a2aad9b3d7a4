"""Classical baselines from libraries, for training and evaluation."""
