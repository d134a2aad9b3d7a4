"""The stages in order, each with its choice among the variants. All tensors stay on their device."""
