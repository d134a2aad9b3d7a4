"""MeshLab's picked points, `.pp`."""

from collections.abc import Mapping
from xml.etree import ElementTree

import numpy as np

from facenet3d.formats.landmarks.names import Specimen


def read_picked_points(text: str) -> list[Specimen]:
    if "<!ENTITY" in text:
        raise ValueError("it defines XML entities")
    points = [
        (point.get("name"), None if point.get("active") == "0" else [float(point.attrib[axis]) for axis in "xyz"])
        for point in ElementTree.fromstring(text).iter("point")
    ]
    return [Specimen("", points)]


def picked_points_bytes(points: Mapping[str, np.ndarray | None]) -> bytes:
    root = ElementTree.Element("PickedPoints")
    for name, point in points.items():
        place = dict(zip("xyz", map(repr, [0, 0, 0] if point is None else point.tolist()), strict=True))
        ElementTree.SubElement(root, "point", place, name=name, active=str(int(point is not None)))
    ElementTree.indent(root)
    return b"<!DOCTYPE PickedPoints>\n" + ElementTree.tostring(root) + b"\n"
