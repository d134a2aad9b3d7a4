"""Whether labels can be those of their scan."""

from itertools import combinations

import numpy as np
import torch

from facenet3d.core import anatomy
from facenet3d.core.result import Mesh, Result
from facenet3d.data.cases import Case
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import MeshBatch

#: In face widths. No difference of definitions puts labels this far from the landmarks on average.
ASTRAY = 0.2
# In face widths. Labels that are this far from our landmarks, and this far from the skin, are not of this scan.
# Labels that lie on the skin may be right and our landmarks wrong, so those stay and count against us.
_FAR_FROM_LANDMARKS, _OFF_THE_SKIN = 0.08, 0.02
_OTHER_SIDE = {name: anatomy.POINTS[anatomy.MIRRORED[k]] for k, name in enumerate(anatomy.LANDMARKS) if "_" in name}


def label_misses(result: Result, labels: dict[str, np.ndarray]) -> dict[str, float]:
    """The distance of each label from its landmark, in face widths."""
    assert result.face_width
    found = result.face_landmarks
    return {
        name: float(np.linalg.norm(result.in_face_frame(point) - found[name])) / result.face_width
        for name, point in labels.items()
        if name in found
    }


def distances_to(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    meshes = MeshBatch.pack([torch.from_numpy(mesh.vertices)], [torch.from_numpy(mesh.faces)])
    queries = torch.from_numpy(points)[None]
    return (Surface(meshes, 60_000).project(queries, 4) - queries).norm(dim=-1)[0].numpy()


def _from_skin(case: Case, result: Result) -> dict[str, float]:
    """Each label's distance from the whole scan, in face widths."""
    assert result.face_width
    scan, labels = (
        result.in_face_frame(each) for each in (case.scan.vertices, np.array([*case.truth.landmarks.values()]))
    )
    return dict(
        zip(case.truth.landmarks, distances_to(Mesh(scan, case.scan.faces), labels) / result.face_width, strict=True)
    )


def _swapped(labels: dict[str, np.ndarray], misses: dict[str, float], result: Result) -> list[str]:
    """The labels that lie on their partners' landmarks. Of a pair that is labelled, it takes both."""
    crossed = label_misses(result, {_OTHER_SIDE.get(name, name): point for name, point in labels.items()})
    if_swapped = {name: crossed.get(_OTHER_SIDE.get(name, name), np.inf) for name in misses}
    if np.median([min(misses[name], if_swapped[name]) for name in misses]) > _FAR_FROM_LANDMARKS:
        return []
    suspects = [name for name, miss in misses.items() if miss > _FAR_FROM_LANDMARKS and if_swapped[name] < miss / 3]
    return [name for name in suspects if _OTHER_SIDE[name] in suspects or _OTHER_SIDE[name] not in misses]


def _exchanged(labels: dict[str, np.ndarray], misses: dict[str, float], result: Result) -> tuple[str, str] | None:
    """Two far labels that each lie on the other's landmark."""
    for one, other in combinations([name for name, miss in misses.items() if miss > ASTRAY], 2):
        if max(label_misses(result, {one: labels[other], other: labels[one]}).values()) < _FAR_FROM_LANDMARKS:
            return one, other
    return None


def label_fault(case: Case, result: Result) -> str | None:
    """What is wrong with the labels as a whole, if the scan's own result can tell."""
    if not (result.face_width and (misses := label_misses(result, case.truth.landmarks))):
        return None
    if swapped := _swapped(case.truth.landmarks, misses, result):
        return f"its labels {', '.join(swapped)} lie on the other side of the face; _r is the subject's right"
    if exchanged := _exchanged(case.truth.landmarks, misses, result):
        return f"its labels {' and '.join(exchanged)} have each other's places"
    is_far = np.median([*misses.values()]) > _FAR_FROM_LANDMARKS
    if is_far and np.median([*_from_skin(case, result).values()]) > _OFF_THE_SKIN:
        return "its labels do not lie on the scan; they are in another frame or unit, or of another scan"
    return None


def stray_labels(case: Case, result: Result) -> list[str]:
    """The single labels that are nowhere near the scan."""
    if not (result.face_width and case.truth.landmarks):
        return []
    misses = label_misses(result, case.truth.landmarks)
    if misses.keys() == case.truth.landmarks.keys() and max(misses.values()) < ASTRAY:
        return []
    return [name for name, distance in _from_skin(case, result).items() if distance > ASTRAY]
