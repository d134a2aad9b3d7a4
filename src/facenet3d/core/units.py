"""Working out a scan's unit from the size of its face."""

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
#: Widths of the unit face, about the distance between the outer eye corners: a premature baby's to the
#: largest adult's. No two units put one face in this range.
FACE_WIDTH_MM = (48.0, 121.0)


def is_plausible(width_mm: float) -> bool:
    return FACE_WIDTH_MM[0] <= width_mm <= FACE_WIDTH_MM[1]


def guess_mm_per_unit(face_width: float) -> float | None:
    """None if no unit gives the face a human size."""
    return next((factor for factor in MM_PER_UNIT.values() if is_plausible(face_width * factor)), None)
