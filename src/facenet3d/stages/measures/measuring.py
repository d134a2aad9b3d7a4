"""From landmarks and plane to the measures and severity."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.geometry.closest import Surface
from facenet3d.geometry.transforms import Similarity
from facenet3d.stages.landmarks.records import Landmarks
from facenet3d.stages.measures.catalogue import MEASURES, Face
from facenet3d.stages.measures.protocol import AsymmetryMethod
from facenet3d.stages.measures.uncertainty import plausible_faces
from facenet3d.stages.midplane.plane import Midplane, reflect
from facenet3d.stages.ranking.features import rank_features
from facenet3d.stages.ranking.protocol import SeverityRanker
from facenet3d.stages.registration.matching import match

#: No severity is known more closely than about a point, whatever the landmarks.
SEVERITY_SPREAD = 0.5


@dataclass(frozen=True)
class Measured:
    grid: Float[Tensor, "B 4 rows columns"]
    rank_features: Float[Tensor, "B D"]
    #: `MEASURES` and severity, and the spread of each.
    values: dict[str, Float[Tensor, " B"]]
    spreads: dict[str, Float[Tensor, " B"]]


def measure_faces(
    measures: AsymmetryMethod,
    ranker: SeverityRanker,
    surface: Surface,
    face_from_unit: Similarity,
    landmarks: Landmarks,
    reported: Landmarks,
    lip_gap: Tensor,
) -> Measured:
    """Areas and severity go by `landmarks`, in the models' own definitions, so that they mean the same everywhere."""
    points = face_from_unit(landmarks.points)
    asymmetry = measures(surface, face_from_unit, points)
    ranked, measured = (
        Face(each, landmarks.has_cleft, asymmetry) for each in (points, face_from_unit(reported.points))
    )
    features = rank_features(ranked, lip_gap, landmarks.cleft_extent)
    values = {name: measure.of(measured) for name, measure in MEASURES.items()}
    values["severity"] = ranker.severity(features)

    plausible = plausible_faces(measured, reported.spread)
    spreads = {
        name: (measure.of(plausible) - values[name]).square().mean(0).sqrt() for name, measure in MEASURES.items()
    }
    severities = ranker.severity(
        rank_features(plausible_faces(ranked, landmarks.spread), lip_gap, landmarks.cleft_extent)
    )
    return Measured(asymmetry.grid, features, values, spreads | {"severity": severities.std(0) + SEVERITY_SPREAD})


def asymmetry_map(
    surface: Surface, points: Float[Tensor, "B T 3"], on_surface: Bool[Tensor, "B T"], plane: Midplane
) -> Float[Tensor, "B T"]:
    """The distance from each point's mirror image to the scan; NaN where either is off the scan."""
    matches = match(surface, reflect(points, plane.normal, plane.offset), None)
    return matches.height.abs().where(matches.covered & on_surface, torch.nan)
