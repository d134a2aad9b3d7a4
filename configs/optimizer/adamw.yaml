# null takes the value in each part's schedule.
_target_: torch.optim.AdamW
lr: null
weight_decay: null
betas: [0.9, 0.999]
