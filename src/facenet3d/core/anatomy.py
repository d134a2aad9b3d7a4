"""Landmark names, their pairs and the face frame.

The face frame is in mm: +x is the subject's left, +y up, +z forward, and the mid-facial plane is x = 0.
"""

from enum import IntEnum

from facenet3d.core.errors import UsageError

MIDLINE = ("n", "se", "prn", "sn", "ls", "sto", "li", "sl", "gn")
PAIRED = ("en", "ex", "al", "ac", "sbal", "cph", "ch", "t")
SIDES = ("r", "l")

#: The thesis's 24 landmarks and the sellion.
STANDARD = MIDLINE + tuple(f"{name}_{side}" for name in PAIRED for side in SIDES)

#: The landmarks that users get: those, and the ones that the surgeons' measures need.
LANDMARKS = (
    *STANDARD,
    "g",
    "md",
    "c",
    "pg",
    *(f"{name}_{side}" for name in ("nt", "nm", "nl", "cpl") for side in SIDES),
)

#: The landmarks and the lower lip's upper edge, which shows how far the mouth is open.
ON_SKIN = (*LANDMARKS, "sti")

#: What the landmark network locates. It looks for a cleft at `lip`, half way from `cph` to `sbal`.
POINTS = (*ON_SKIN, "lip_r", "lip_l")


def indices(names: str) -> list[int]:
    """Positions in `POINTS` of space-separated names; a paired name alone means right, then left."""
    return [
        POINTS.index(full)
        for name in names.split()
        for full in ([name] if name in POINTS else [f"{name}_{side}" for side in SIDES])
    ]


def index(name: str) -> int:
    """Position of one name in `POINTS`."""
    if name not in POINTS:
        raise UsageError(f"there is no landmark {name!r}. There are {', '.join(POINTS)}")
    return POINTS.index(name)


#: For each point, the position of its mirror partner.
MIRRORED = [index(name[:-1] + {"r": "l", "l": "r"}[name[-1]] if "_" in name else name) for name in POINTS]

#: Points that fix the pose and size of a face: on every scan, and moved little by a cleft or a cry.
STABLE = indices("n se en ex ac ch")

#: Those points and the nose tip on the *unit face*: an average face whose outer eye corners are 1 apart.
#: Views and crop are laid out on it, so that they fit a face of any size.
UNIT_FACE = [(0.0, 0.26, 0.08), (0.0, 0.21, 0.08)] + [
    (sign * x, y, z)
    for x, y, z in ((0.2, 0.2, -0.05), (0.5, 0.21, -0.13), (0.21, -0.15, 0.09), (0.26, -0.49, 0.01))
    for sign in (-1, 1)
]
UNIT_NOSE_TIP = (0.0, -0.09, 0.29)


class Part(IntEnum):
    """What a vertex of a raw scan lies on."""

    FACE = 0  # with the forehead
    EAR = 1
    SCALP = 2  # with hair
    NECK = 3
    GLASSES = 4
    CLOTHING = 5  # with shoulders and blankets
    HAND = 6  # with tubes, tape and pacifiers


def unit_points(names: str) -> list[tuple[float, float, float]]:
    """Where stable points or the nose tip lie on the unit face."""
    return [UNIT_FACE[STABLE.index(k)] if k in STABLE else {index("prn"): UNIT_NOSE_TIP}[k] for k in indices(names)]
