# After so many epochs in which the validation loss has not fallen.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
factor: 0.5
patience: 2
