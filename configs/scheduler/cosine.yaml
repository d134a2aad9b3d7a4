# Over all the steps.
_target_: torch.optim.lr_scheduler.CosineAnnealingLR
eta_min: 0.0
