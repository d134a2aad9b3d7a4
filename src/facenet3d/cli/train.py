"""`facenet3d train`."""

from argparse import ArgumentParser, Namespace

from facenet3d.cli.experiment import add_experiment_arguments, run_experiment

SUMMARY = "train models: experiment=NAME [key=value ...]"
_SETTINGS = """settings, as key=value:
  experiment=all|landmarker|finder|template|ranker|calibration|thesis|intervals|finetune|ranking|smoke|...
  out=DIR                    the same command resumes the run that it finds there
  budget=full|tiny           tiny is next to no data or steps
  folder=DIR                 labelled scans to learn from
  architecture=unet|resnet   optimizer=muon|adamw|sgd   scheduler=trapezoid|cosine|plateau|constant
  trainer=default|debug      logger=wandb|csv           wandb=offline|online|disabled"""


def add_arguments(parser: ArgumentParser) -> None:
    add_experiment_arguments(parser, _SETTINGS)


def run(arguments: Namespace) -> int:
    return run_experiment(arguments)
