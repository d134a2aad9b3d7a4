# wandb beside metrics.csv, in the mode that `wandb` sets, and with no path or name.
_target_: facenet3d.training.loggers.PrivateWandbLogger
project: facenet3d
