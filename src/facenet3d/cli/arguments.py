"""Arguments that several commands have."""

from argparse import ArgumentParser
from pathlib import Path

SETTINGS = """settings, as key=value:
  device=auto|cpu|cuda       auto is CUDA where there is one
  units=auto|mm|cm|m|in|N    auto goes by the face's size; N is the millimetres in one unit
  outputs=all|tables         tables leaves out meshes and pictures
  model=DIR                  a bundle of your own, which later runs keep; null is the shipped one
  executor=local|ray         with executor.workers=N, and for Ray executor.address=HOST:PORT
  preset=thesis              the thesis's own system; or stage by stage:
    extraction=network|thesis  regions=histograms|hamming  landmarks=network|geometric|deformable
    midplane=robust|mirror|alandmark|learning|learning2011|mlandmark|direct
    ranker=monotone|linear|svr|ranknet|rankboost
  registration.modes=10      or any other parameter in a variant's config

exit status: 0 when no scan failed, 1 when some did, 2 for a wrong call"""


def add_config_dir(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config-dir",
        "-cd",
        type=lambda text: Path(text).resolve(),
        metavar="DIR",
        help="a folder with configs of your own, such as midplane/mine.yaml, and their modules",
    )


def add_settings(parser: ArgumentParser, epilog: str, words: str = "key=value") -> None:
    parser.add_argument("words", nargs="*", metavar=words)
    add_config_dir(parser)
    parser.epilog = epilog


def add_results(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="an output folder of analyze")


def add_out(parser: ArgumentParser, shown: str = "OUT", words: str | None = None) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar=shown, help=words)
