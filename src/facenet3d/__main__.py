"""`python -m facenet3d`."""

import sys

from facenet3d.cli import main

if __name__ == "__main__":
    sys.exit(main())
