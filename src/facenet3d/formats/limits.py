"""The largest input that is read. Each limit is checked before anything of that size is allocated."""

from facenet3d.core.errors import ScanError

LARGEST_FILE_BYTES = 2**30
#: VRML and VTK, whose parser is slower.
LARGEST_LEGACY_FILE_BYTES = 2**28
MOST_VERTICES, MOST_TRIANGLES = 6_000_000, 12_000_000
FEWEST_TRIANGLES = 200
MOST_TEXTURE_PIXELS = 80_000_000


def check_counts(vertices: int = 0, triangles: int = 0) -> None:
    for count, limit, what in ((vertices, MOST_VERTICES, "vertices"), (triangles, MOST_TRIANGLES, "triangles")):
        if count > limit:
            raise ScanError(f"it has, or claims to have, more than the limit of {limit:,} {what}")
