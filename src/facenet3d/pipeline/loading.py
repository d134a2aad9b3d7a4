"""Building the chosen stages, with the parts of the bundle that they say they need."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from facenet3d.core.errors import UsageError
from facenet3d.models import bundle as bundles
from facenet3d.models.backbones import sized_landmarker
from facenet3d.models.bundle import SHIPPED, Bundle, digest, load_network, refusing_damage
from facenet3d.pipeline.calibration import calibration_of
from facenet3d.pipeline.order import Reading, Stages
from facenet3d.settings.analysis import Settings
from facenet3d.settings.variants import Unavailable, Variant
from facenet3d.stages.extraction.protocol import ExtractionMethod
from facenet3d.stages.landmarks.protocol import LandmarkMethod
from facenet3d.stages.measures.protocol import AsymmetryMethod
from facenet3d.stages.midplane.protocol import PlaneMethod
from facenet3d.stages.needs import Models, needs_of
from facenet3d.stages.ranking.monotone import MonotoneRankNet
from facenet3d.stages.ranking.protocol import Ranker, SeverityRanker
from facenet3d.stages.regions.protocol import RegionDetector
from facenet3d.stages.registration.protocol import RegistrationMethod

_PROTOCOLS: dict[str, Any] = {
    "landmarks": LandmarkMethod,
    "extraction": ExtractionMethod,
    "registration": RegistrationMethod,
    "midplane": PlaneMethod,
    "measures": AsymmetryMethod,
    "ranker": SeverityRanker,
    "regions": RegionDetector,
    "architecture": nn.Module,
}
# The order in which parts go into a `model_version`.
_KINDS_OF_PART = ("regions", "screenshot", "radii", "ranker")


def built(variant: Variant) -> Any:
    stage, protocol = variant.build(), _PROTOCOLS[variant.group]
    if not isinstance(stage, protocol | Unavailable):
        raise UsageError(
            f"{variant.group}={variant.name} gives a {type(stage).__name__}, which is no {protocol.__name__}"
        )
    return stage


def part_of(variant: Variant, stage: object) -> str:
    """The file of a bundle that holds the weights of a ranker or a region detector."""
    return getattr(stage, "part", f"{variant.group}_{variant.name.replace('/', '_')}")


def _trained(variant: Variant, folder: Path, part: str) -> nn.Module:
    if not bundles.has_part(folder, part):
        raise UsageError(
            f"{variant.group}={variant.name} is not trained in this bundle: train it with "
            f"`facenet3d train experiment={variant.group} {variant.group}={variant.name}`, "
            "then name that bundle with model="
        )
    variant.refuse_other_sizes(bundles.part_sizes(folder, part))
    try:
        # A part without sizes of its own has the usual ones.
        return load_network(folder, part, replace(variant, config={**variant.config, **variant.usual_config}).factory())
    except (RuntimeError, TypeError) as error:
        raise UsageError(
            f"the bundle's {part} was not trained as {variant.group}={variant.name}: name the model= that was"
        ) from error


def load_landmarker(folder: Path, variant: Variant | None) -> nn.Module:
    """An object keeps its own weights, unless the bundle has a trained landmark network."""
    if variant:
        keeps = isinstance(variant.given, Unavailable) or (
            variant.given is not None and bundles.is_shipped(folder, "landmarker")
        )
        return built(variant) if keeps else _trained(variant, folder, "landmarker")
    if bundles.CLASS_DIGEST not in bundles.part_sizes(folder, "landmarker"):
        with suppress(RuntimeError, TypeError):
            return load_network(folder, "landmarker", sized_landmarker)
    raise UsageError(
        f"the landmark network in {folder} is not of a shipped architecture: "
        "name the one that it was trained with, by --config-dir DIR architecture=NAME"
    )


def _with_weights(variant: Variant, stage: Any, folder: Path) -> tuple[Any, list[str]]:
    """A ranker or detector that brings its own is used as it is. With it comes the part that was loaded, if any."""
    part = part_of(variant, stage)
    if isinstance(stage, Ranker):
        is_ready = stage.is_fitted or type(stage).severity is not Ranker.severity
    else:
        is_ready = not isinstance(stage, RegionDetector) or (
            variant.given is not None and not bundles.has_part(folder, part)
        )
    return (stage, []) if is_ready else (_trained(variant, folder, part), [part])


def _version(bundle: Bundle, settings: Settings, parts: list[str]) -> str:
    """Severities compare only within one method, so each has a version of its own."""
    version, kinds = bundle.version, {kind: k for k, kind in enumerate(_KINDS_OF_PART)}
    if not settings.has_default_method:
        own = sorted(set(parts) - set(bundles.PARTS), key=lambda part: (kinds.get(part.split("_")[0], -1), part))
        version = digest(bundle.folder, tuple(own), repr((version, settings.method)).encode())
    return (
        digest(bundle.folder, (), repr((version, settings.fingerprints)).encode()) if settings.fingerprints else version
    )


def with_bundle(stages: Stages, bundle: Bundle) -> Stages:
    return replace(stages, models=replace(stages.models, bundle=bundle))


def load_stages(settings: Settings, device: torch.device) -> Stages:
    folder, variants = settings.model or SHIPPED, settings.variants
    bundle = Bundle.load(folder, device)
    stages = {group: built(variants[group]) for group in _PROTOCOLS if group not in ("regions", "architecture")}
    needs = [needs_of(stage) for stage in stages.values()]
    predictor = next((each.prediction for each in needs if each.prediction), None)
    with refusing_damage(folder):
        networks = {part: load_network(folder, part, make) for each in needs for part, make in each.networks.items()}
        if predictor:
            networks["landmarker"] = load_landmarker(folder, variants.get("architecture"))
        parts = list(networks)
        if any(each.regions for each in needs):
            stages["regions"], loaded = _with_weights(variants["regions"], built(variants["regions"]), folder)
            parts += loaded
        stages["ranker"], loaded = _with_weights(variants["ranker"], stages["ranker"], folder)
        source = bundle.metadata.severity_source
        if loaded != [MonotoneRankNet.part]:
            source = bundles.part_note(folder, loaded[0]) if loaded else f"that of the ranker {variants['ranker'].name}"
        for each in (*stages.values(), *networks.values()):
            if isinstance(each, nn.Module):
                each.to(device).eval()

        made = Stages(
            *(stages[group] for group in ("extraction", "landmarks", "midplane", "measures", "ranker")),
            models=Models(bundle, networks, stages["registration"], stages.get("regions")),
            predictor=predictor,
            reading=Reading(any(each.colour for each in needs), tuple(each.labels for each in needs if each.labels)),
            parts=(*parts, *loaded),
            plane_name=variants["midplane"].name,
        )  # type: ignore[misc]
        metadata = replace(bundle.metadata, severity_source=source, calibration=calibration_of(made, settings))
        return with_bundle(made, replace(bundle, metadata=metadata, version=_version(bundle, settings, parts + loaded)))


def with_earlier_ranker(stages: Stages, version: str) -> Stages | None:
    """What it takes to measure a result of a model that was shipped before again. It cannot analyse as that did."""
    for folder in (SHIPPED / "earlier").iterdir():
        if folder.name == version:
            bundle = replace(stages.models.bundle, metadata=bundles.load_metadata(folder), version=version)
            return replace(with_bundle(stages, bundle), ranker=load_network(folder, "ranker", MonotoneRankNet))
    return None
