"""`facenet3d evaluate`."""

from argparse import ArgumentParser, Namespace

from facenet3d.cli.experiment import add_experiment_arguments, run_experiment

SUMMARY = "measure accuracy: experiment=NAME [key=value ...]"
_SETTINGS = """settings, as key=value:
  experiment=simulated|folder|site|damaged|carved_clefts|nose_push|invariance|table_6_2|smoke|...
  out=DIR  scans=N  folder=DIR  wandb=offline|online|disabled
  and those of analyze, such as model=DIR or midplane=mirror"""


def add_arguments(parser: ArgumentParser) -> None:
    add_experiment_arguments(parser, _SETTINGS)


def run(arguments: Namespace) -> int:
    return run_experiment(arguments)
