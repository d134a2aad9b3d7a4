"""Training the three networks that look at pictures, on simulated or on labelled scans."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from facenet3d.core import anatomy
from facenet3d.data.finder_batches import FinderBatches
from facenet3d.data.labelled import LabelledDataModule
from facenet3d.data.landmark_batches import LandmarkBatches
from facenet3d.data.screenshot_batches import ScreenshotBatches, mean_shape
from facenet3d.data.simulated import SimulatedDataModule
from facenet3d.data.site_labels import fit_definitions
from facenet3d.models import bundle
from facenet3d.models.backbones import sized_landmarker
from facenet3d.models.finder import FaceFinder
from facenet3d.models.screenshot import ScreenshotNet
from facenet3d.pipeline.loading import built, load_landmarker
from facenet3d.settings.structured import checked_arguments
from facenet3d.training.finder_module import FinderModule
from facenet3d.training.held_out import calibrate_on_held_out
from facenet3d.training.landmark_module import LandmarkModule
from facenet3d.training.module import NetworkModule
from facenet3d.training.run import Run
from facenet3d.training.screenshot_module import ScreenshotModule
from facenet3d.training.settings import NetworkPart, SizedPart


def _data(run: Run, part: NetworkPart, batches: Any) -> LabelledDataModule | SimulatedDataModule:
    loading = run.loading(part, batches)
    return (
        run.labelled(**loading) if run.settings.folder or run.settings.results else run.simulated(part.data, **loading)
    )


def _sized(run: Run, name: str, part: SizedPart, make: Callable[..., Any]) -> tuple[Any, bundle.Sizes]:
    if part.warm_start:
        return bundle.load_network(run.start, name, make), bundle.part_sizes(run.start, name)
    return run.new(make, **checked_arguments(make, part.network, f"{name}.network")), part.network


def starting_landmarker(run: Run, part: NetworkPart) -> tuple[nn.Module, bundle.Sizes]:
    """Without a choice of `architecture`, it has that of the bundle that the run starts from."""
    variant, stored = run.analysis.variants.get("architecture"), bundle.part_sizes(run.start, "landmarker")
    if part.warm_start:
        return load_landmarker(run.start, variant), stored | (variant.digests() if variant else {})
    if variant:
        built(variant)
        return run.new(variant.factory()), variant.sizes
    if bundle.CLASS_DIGEST in stored:
        load_landmarker(run.start, None)  # It is refused, and asks for the architecture.
    return run.new(sized_landmarker, **stored), stored


def _fit(
    run: Run,
    name: str,
    kind: type[NetworkModule],
    network: nn.Module,
    sizes: bundle.Sizes,
    data: LabelledDataModule | SimulatedDataModule,
) -> None:
    part = getattr(run.settings, name)
    start = part.warm_start and bundle.digest(run.start, (name,))
    run.fit(name, part, kind, network, data, data.key, start, sizes, shared=True)
    bundle.save_part(run.model, name, network.state_dict(), sizes=sizes)


def finder(run: Run) -> None:
    part = run.settings.finder
    _fit(run, "finder", FinderModule, *_sized(run, "finder", part, FaceFinder), _data(run, part, FinderBatches()))


def landmarker(run: Run) -> None:
    part = run.settings.landmarker
    (network, sizes), data = starting_landmarker(run, part), _data(run, part, LandmarkBatches())
    _fit(run, "landmarker", LandmarkModule, network, sizes, data)
    if isinstance(data, LabelledDataModule):
        # The network has learnt the labels as they are. Only a site's own landmarks need a definition.
        own = {name: each for name, each in fit_definitions(data.scans).items() if name not in anatomy.LANDMARKS}
        bundle.save_metadata(run.model, replace(bundle.load_metadata(run.model), definitions=own))
        calibrate_on_held_out(run, data)


def screenshot(run: Run) -> None:
    part = run.settings.screenshot
    (network, sizes), data = _sized(run, "screenshot", part, ScreenshotNet), _data(run, part, ScreenshotBatches())
    if not part.warm_start:
        network.mean_shape.copy_(mean_shape(data.train_set.shards))
    _fit(run, "screenshot", ScreenshotModule, network.to(memory_format=torch.channels_last), sizes, data)
