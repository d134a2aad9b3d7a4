"""The models that the chosen variants need. A part that a bundle lacks is the shipped one."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from facenet3d.models.bundle import SHIPPED, Bundle, digest, load_network, load_part, part_note, refusing_damage
from facenet3d.models.screenshot import ScreenshotNet
from facenet3d.models.variant_calibration import load_factors, variant_key
from facenet3d.ranking.rankers import GRID_RANKERS
from facenet3d.regions.detectors import Detector
from facenet3d.settings import Method, Settings


def _calibration(folder: Path, bundle: Bundle, method: Method) -> dict[str, float]:
    """The bundle's own factors are of the landmark network, the default plane and the default ranker."""
    own = bundle.facts.calibration if method.landmarks == "network" else {}
    factors = load_factors(folder).get(variant_key(method.landmarks, method.midplane), {})
    scaled = own | {name: own.get(name, 1) * factor for name, factor in factors.items() if name not in GRID_RANKERS}
    return scaled | ({"severity": factors[method.ranker]} if method.ranker in factors else {})


@dataclass(frozen=True)
class Models:
    #: With the ranker, calibration and version of the chosen method.
    bundle: Bundle
    detectors: dict[str, Detector]
    screenshot: ScreenshotNet | None
    #: For `geometric` and `deformable`: each landmark's radius that holds the truth 9 times in 10, in face widths.
    radii: dict[str, Tensor]

    @classmethod
    def load(cls, settings: Settings, device: torch.device) -> "Models":
        folder, method = settings.model or SHIPPED, settings.method
        bundle, screenshot, radii = Bundle.load(folder, device), None, dict[str, Tensor]()
        if method == Method():
            return cls(bundle, {}, screenshot, radii)
        with refusing_damage(folder):
            detectors = {
                name: load_network(folder, f"regions_{name}", Detector(name)).to(device) for name in method.detectors
            }
            if "screenshot" in method.parts:
                screenshot = load_network(folder, "screenshot", ScreenshotNet()).to(device)
            if "radii" in method.parts:
                radii = {name: values.to(device) for name, values in load_part(folder, "radii").items()}
            bundle = replace(bundle, facts=replace(bundle.facts, calibration=_calibration(folder, bundle, method)))
            if (part := f"ranker_{method.ranker}") in method.parts:
                bundle = replace(
                    bundle,
                    ranker=load_network(folder, part, GRID_RANKERS[method.ranker]()).to(device),
                    facts=replace(bundle.facts, severity_source=part_note(folder, part)),
                )
            # Severities compare only within one method, so each has a version of its own.
            version = digest(folder, method.parts, repr((bundle.version, method)).encode())
        return cls(replace(bundle, version=version), detectors, screenshot, radii)
