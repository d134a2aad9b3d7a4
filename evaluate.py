"""`python evaluate.py experiment=NAME [key=value ...]`; the same as `facenet3d evaluate`."""

import sys

from facenet3d.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
