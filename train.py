"""`python train.py experiment=NAME [key=value ...]`; the same as `facenet3d train`."""

import sys

from facenet3d.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
