"""Training a ranker on simulated scans, with the features that the pipeline itself finds."""

from dataclasses import replace
from functools import partial
from typing import Any

from scipy.stats import spearmanr

from facenet3d.core.errors import UsageError
from facenet3d.data.ranking_batches import RankingBatches, ranking_example
from facenet3d.data.shards import joined
from facenet3d.data.simulated import SimulatedDataModule
from facenet3d.evaluation.baselines.regressors import REGRESSORS
from facenet3d.models import bundle
from facenet3d.pipeline.loading import part_of
from facenet3d.settings.analysis import Settings
from facenet3d.settings.variants import Variant
from facenet3d.stages.ranking.monotone import MonotoneRankNet
from facenet3d.stages.ranking.protocol import Ranker
from facenet3d.training.ranker_module import RankerModule
from facenet3d.training.run import Run
from facenet3d.training.settings import Examples


def new_ranker(run: Run, variant: Variant) -> Ranker:
    ranker = run.new(variant.factory(feature_count=run.settings.selected_features))
    if not isinstance(ranker, Ranker):
        raise UsageError(f"ranker={variant.name} cannot be trained, since it is no facenet3d.stages.Ranker")
    return ranker


def save_ranker(run: Run, ranker: Ranker, variant: Variant, source: str) -> None:
    """The default ranker's `source` stands in `bundle.json`, and any other's in its own file."""
    if not isinstance(ranker, MonotoneRankNet):
        run.save(part_of(variant, ranker), ranker, variant, source)
    else:
        bundle.save_part(run.model, ranker.part, ranker.state_dict(), sizes={"hidden": len(ranker.bias)})
        bundle.save_metadata(run.model, replace(bundle.load_metadata(run.model), severity_source=source))


def _features(run: Run, settings: Settings, data: Examples, **loading: Any) -> SimulatedDataModule:
    return run.simulated(
        data, example=partial(ranking_example, run.analysing(settings.with_defaults("ranker"))), **loading
    )


def _by_gradient_steps(run: Run, network: MonotoneRankNet, settings: Settings) -> MonotoneRankNet:
    part = run.settings.ranker
    if part.warm_start:
        settings.variants["ranker"].refuse_other_sizes(bundle.part_sizes(run.start, "ranker"))
        network = bundle.load_network(run.start, "ranker", settings.variants["ranker"].factory())
    data = _features(run, settings, part.data, **run.loading(part, RankingBatches()))
    features = joined(data.train_set.shards)["features"]
    if not part.warm_start:
        network.prepare(features)
    run.fit(
        "ranker", part, RankerModule, network, data, data.key, part.warm_start and bundle.digest(run.start, ("ranker",))
    )
    network.freeze_reference(features)
    return network


def _by_its_own_fit(run: Run, ranker: Ranker, settings: Settings) -> Ranker:
    variant, data = settings.variants["ranker"], _features(run, settings, run.settings.grid_ranker.data)
    training, validation = joined(data.train_set.shards), joined(data.validation_set.shards)
    rankers, figures = {"torch": ranker}, {}
    if variant.name in run.settings.baselines:
        rankers["scikit_learn"] = REGRESSORS[variant.name](run.settings.selected_features, **variant.sizes)
    for name, each in rankers.items():
        each.fit(training["features"], training["severity"])
        figures[f"spearman_{name}"] = float(
            spearmanr(each(validation["features"]).detach(), validation["severity"]).statistic
        )
    run.report(part_of(variant, ranker), figures)
    return ranker


def ranker(run: Run, settings: Settings | None = None) -> None:
    settings = settings or run.analysis
    new = new_ranker(run, variant := settings.variants["ranker"])
    trained = (
        _by_gradient_steps(run, new, settings)
        if isinstance(new, MonotoneRankNet)
        else _by_its_own_fit(run, new, settings)
    )
    save_ranker(run, trained, variant, "simulated")
