"""A result with a person's landmarks or plane in the place of the automatic ones, measured again."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.core.devices import arithmetic
from facenet3d.core.result import Mesh, Plane, Result, Surfaces
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.pipeline.findings import SEVERITY_NEEDS, Figures
from facenet3d.pipeline.order import Stages
from facenet3d.stages.faces import face_surface
from facenet3d.stages.landmarks.placing import with_whole_bows
from facenet3d.stages.landmarks.records import Landmarks
from facenet3d.stages.measures.catalogue import ON_SURFACE, needed_landmarks
from facenet3d.stages.measures.lip_gap import lip_gap
from facenet3d.stages.measures.measuring import asymmetry_map, measure_faces
from facenet3d.stages.midplane.plane import Midplane

_CPU = torch.device("cpu")
#: A plane farther than this from the automatic one is a slip of the hand.
LARGEST_TURN_DEG = 45.0


@dataclass(frozen=True)
class Corrections:
    """In the scan's own frame and unit."""

    landmarks: dict[str, np.ndarray] = field(default_factory=dict)
    plane: Plane | None = None
    cleft: tuple[str, str | None] | None = None  # type and side


class Remeasurer:
    """Holds one result ready, so that each correction costs only the measures. `stages` are on the CPU."""

    def __init__(self, result: Result, stages: Stages) -> None:
        assert result.surfaces is not None
        self.result, self.surfaces, self.stages, self.bundle = result, result.surfaces, stages, stages.models.bundle
        self.width = result.surfaces.face_width

    def unit(self, in_face_frame: np.ndarray) -> Tensor:
        return torch.from_numpy(in_face_frame / self.width).float()

    @cached_property
    def surface(self) -> Surface:
        """On the unit face, like all tensors here."""
        with torch.inference_mode():
            return face_surface(
                MeshBatch.pack([self.unit(self.surfaces.face.vertices)], [torch.from_numpy(self.surfaces.face.faces)])
            )

    def midplane(self, plane: Plane | None) -> Midplane:
        if plane is None:
            return Midplane(torch.tensor([[1.0, 0, 0]]), torch.zeros(1))
        foot = plane.normal * plane.d / (plane.normal @ plane.normal)
        point, beside = self.result.in_face_frame(np.array([foot, foot + plane.normal]))
        return Midplane.through(self.unit(point)[None], self.unit(beside - point)[None])

    def plane_in_scan(self, plane: Midplane) -> Plane:
        normal = plane.normal[0].double().numpy()
        point, beside = self.result.in_scan_frame(np.outer([0, 1], normal) + normal * float(plane.offset) * self.width)
        normal = (beside - point) / np.linalg.norm(beside - point)
        return Plane(normal, float(normal @ point))

    def _landmarks(self, result: Result) -> tuple[Landmarks, Landmarks]:
        """In the model's own definitions, and as reported. The template stands in for those that are absent."""
        metadata, sheet, known = self.bundle.metadata, self.surfaces.registered.vertices, result.face_landmarks
        fits = len(sheet) == len(self.bundle.template.vertices)
        stand_ins = sheet[self.bundle.template.point_vertices] if fits else np.zeros((len(anatomy.ON_SKIN), 3))
        names = anatomy.LANDMARKS
        # Until a lateral peak is placed, the medial one tells the height at which the lip's gap is looked for.
        known = {f"cpl_{side}": known[f"cph_{side}"] for side in anatomy.SIDES if f"cph_{side}" in known} | known
        points = self.unit(np.array([[known.get(name, stand_ins[k]) for k, name in enumerate(names)]]))
        radii = [(result.uncertainty_mm.get(name) or np.nan) / metadata.calibration.get(name, 1) for name in names]
        spread = self.unit(np.array([radii]))
        spread = spread.nan_to_num(float(spread.nanmedian()))
        cleft = [[result.has_cleft(side) for side in ("right", "left")]]
        extent = [[result.quality.get(f"cleft_extent_{side}") for side in ("right", "left")]]
        reported = Landmarks(
            points,
            spread,
            torch.ones_like(spread),
            torch.tensor(cleft).float(),
            torch.from_numpy(np.array(extent, np.float32)),
        )
        offsets = [
            metadata.definitions[name].offset if name in metadata.definitions else (0.0, 0.0, 0.0) for name in names
        ]
        return with_whole_bows(replace(reported, points=points - torch.tensor(offsets))), reported

    @cached_property
    def _known(self) -> set[str]:
        """The landmarks that the analysis had for its areas, whether or not its method reports them."""
        needs = [needed_landmarks(name) for name in ON_SURFACE if self.result.measures.get(name) is not None]
        return set().union(*needs, SEVERITY_NEEDS if self.result.severity is not None else ())

    def _with_points(self, corrections: Corrections) -> Result:
        result, moved = self.result, dict(corrections.landmarks)
        cleft_type, cleft_side = corrections.cleft or (result.cleft_type, result.cleft_side)
        result = replace(
            result,
            landmarks=result.landmarks | moved,
            states=result.states | dict.fromkeys(moved, "corrected"),
            uncertainty_mm=result.uncertainty_mm | dict.fromkeys(moved),
            cleft_type=cleft_type,
            cleft_side=cleft_side,
        )
        for side in ("right", "left"):
            lateral, medial = f"cpl_{side[0]}", f"cph_{side[0]}"
            if lateral in moved or (result.has_cleft(side) and self.result.has_cleft(side)):
                continue
            # Without a cleft the two peaks of Cupid's bow are one. Nobody has looked for that of a newly named cleft.
            is_whole = cleft_type != "undetermined" and not result.has_cleft(side)
            result.landmarks[lateral] = result.landmarks[medial] if is_whole else None
            result.uncertainty_mm[lateral] = result.uncertainty_mm[medial] if is_whole else None
            result.states[lateral] = result.states[medial] if is_whole else "absent"
        return result

    @torch.inference_mode()
    def __call__(self, corrections: Corrections) -> Result:
        """Severity is None if the result is another model's, since it would not compare with that model's others."""
        result = self._with_points(corrections)
        assert result.face_from_scan is not None
        with arithmetic(_CPU):
            plane, on_surface = self.midplane(corrections.plane), torch.from_numpy(self.surfaces.on_surface)[None]
            to_face = plane.face_frame()
            own, reported = self._landmarks(result)
            gaps = lip_gap(to_face.move(self.surface.meshes), to_face(own.points))
            (figures,) = Figures.of(
                measure_faces(self.stages.measures, self.stages.ranker, self.surface, to_face, own, reported, gaps)
            )
            distances = asymmetry_map(
                self.surface, self.unit(self.surfaces.registered.vertices)[None], on_surface, plane
            )
        placed = {name for name, point in result.landmarks.items() if point is not None}
        fields = figures.fields(
            self.bundle, placed, placed | self._known, self.width if result.mm_per_unit else np.nan, result.cleft_type
        )
        if result.model_version != self.bundle.version:
            fields |= {"severity": None, "severity_source": None}
            fields["intervals"].pop("severity", None)

        turn = np.eye(4)
        turn[:3] = np.column_stack([to_face.rotation[0].numpy(), to_face.translation[0].numpy() * self.width])
        face, sheet = (
            Mesh(mesh.vertices @ turn[:3, :3].T + turn[:3, 3], mesh.faces) if corrections.plane else mesh
            for mesh in (self.surfaces.face, self.surfaces.registered)
        )
        return replace(
            result,
            plane=self.plane_in_scan(plane) if corrections.plane else result.plane,
            face_from_scan=turn @ result.face_from_scan,
            surfaces=Surfaces(
                face, sheet, self.surfaces.on_surface, distances[0].double().numpy() * self.width, self.width
            ),
            **fields,
        )
