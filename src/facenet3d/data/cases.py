"""Scans with their truth: from the simulator or from a labelled folder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation
from trimesh.remesh import subdivide

from facenet3d.core.fingerprints import fingerprint
from facenet3d.core.result import Mesh, Plane, Result
from facenet3d.formats.scans import Scan, scan_from_arrays
from facenet3d.formats.tables import folded
from facenet3d.formats.truth import Truth
from facenet3d.simulation.export import raw_pose
from facenet3d.simulation.scans import SimulatedScan, draw_scan
from facenet3d.simulation.subjects import Population
from facenet3d.stages.inputs import Annotated

# Enough for a groove a millimetre wide.
_FINE_CROP_FACES = 60_000


@dataclass(frozen=True)
class Case:
    name: str
    scan: Scan
    truth: Truth
    has_face: bool = True

    @property
    def subject(self) -> str:
        return folded(self.truth.subject) if self.truth.subject else self.name

    @property
    def mesh_digest(self) -> str:
        """Equal for the same scan in two runs, whatever its name."""
        return fingerprint(self.scan.vertices)

    @property
    def annotated(self) -> Annotated:
        """Only the manual plane methods look at the labels."""
        return Annotated(self.scan, self.truth.landmarks, self.truth.plane)

    def turned(self, rng: np.random.Generator) -> "Case":
        """The same case in a random pose."""
        rotation = Rotation.from_quat(rng.standard_normal(4)).as_matrix()
        shift = rng.standard_normal(3) * self.scan.vertices.std()

        def move(points: np.ndarray) -> np.ndarray:
            return points @ rotation.T + shift

        old = self.truth
        truth = replace(
            old,
            landmarks={name: move(point) for name, point in old.landmarks.items()},
            plane=old.plane and Plane(rotation @ old.plane.normal, old.plane.d + rotation @ old.plane.normal @ shift),
            dense={name: move(values) if values.ndim == 2 else values for name, values in old.dense.items()},
        )
        return replace(self, scan=replace(self.scan, vertices=move(self.scan.vertices)), truth=truth)


def simulated_case(name: str, scan: SimulatedScan) -> Case:
    mesh, truth = raw_pose(scan)
    return Case(name, scan_from_arrays(mesh.vertices, mesh.faces), truth)


def simulated_cases(population: Population, split: str, seed: int, count: int) -> Iterator[Case]:
    return (simulated_case(f"{split}_{number}", draw_scan(population, split, seed, number)) for number in range(count))


def subdivided(mesh: Mesh, at_least_faces: int) -> Mesh:
    """The same surface in smaller triangles."""
    while len(mesh.faces) < at_least_faces:
        mesh = Mesh(*subdivide(mesh.vertices, mesh.faces)[:2])
    return mesh


def fine_crop(result: Result) -> Mesh:
    """The result's crop in the face frame, fine enough to be operated on."""
    assert result.surfaces is not None
    return subdivided(result.surfaces.face, _FINE_CROP_FACES)
