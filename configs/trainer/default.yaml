# Any other argument of the Trainer can be added, as in +trainer.max_time=00:02:00:00.
_target_: lightning.pytorch.Trainer
max_epochs: null  # null takes the value in each part's schedule, like the next
precision: null
gradient_clip_val: 5.0
accumulate_grad_batches: 1
num_sanity_val_steps: 0
enable_progress_bar: true
enable_model_summary: false
