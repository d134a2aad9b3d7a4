"""`facenet3d simulate`."""

from argparse import ArgumentParser, Namespace

from facenet3d.cli.arguments import add_out, add_settings

SUMMARY = "write a seeded cohort of simulated raw scans"


def add_arguments(parser: ArgumentParser) -> None:
    add_settings(parser, "settings, as key=value: scans=20 seed=0 population=clinic|varied|ranking ict=DIR")
    add_out(parser, "DIR")


def run(arguments: Namespace) -> int:
    from facenet3d.settings.call import Call
    from facenet3d.settings.structured import structured
    from facenet3d.simulation.export import CohortSettings, write_cohort

    call = Call("simulate", tuple(arguments.words), arguments.config_dir)
    settings = structured(CohortSettings, call.values)
    call.refuse_unused(call.values, "a simulation")
    write_cohort(arguments.out, settings.draw(), settings.scans)
    return 0
