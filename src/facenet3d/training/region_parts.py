"""Training a region detector: its landmark models, and then the trees on the components that those find."""

from functools import partial

from facenet3d.data.modules import StoredDataModule
from facenet3d.data.region_samples import SampleBatches, Samples, Signature, component_example, point_example
from facenet3d.data.shards import joined
from facenet3d.data.simulated import SimulatedDataModule
from facenet3d.evaluation.baselines.classifiers import baselines_for, classifier_scores, mean_average_precision
from facenet3d.models.heads import Head
from facenet3d.pipeline.loading import built, part_of
from facenet3d.settings.variants import Variant
from facenet3d.training.head_module import HeadModule
from facenet3d.training.run import Run
from facenet3d.training.settings import HeadPart


def _fit_head(
    run: Run, name: str, part: HeadPart, head: Head, training: Samples, validation: Samples, *inputs: object
) -> None:
    run.new(head.prepare, features=training.features, labels=training.labels)
    data = StoredDataModule([training.as_shard()], [validation.as_shard()], **run.loading(part, SampleBatches()))
    run.fit(name, part, HeadModule, head, data, *inputs)
    head.calibrate(validation.features, validation.labels.clamp_min(0), validation.weights())
    for baseline in baselines_for(head, run.settings.baselines):
        theirs = classifier_scores(
            baseline, *(x.numpy() for x in (training.features, training.labels, validation.features))
        )
        scores, labels = (
            {"torch": head(validation.features).detach().numpy(), baseline: theirs},
            validation.labels.numpy(),
        )
        run.report(name, {f"average_precision_{k}": mean_average_precision(v, labels) for k, v in scores.items()})


def _splits(data: SimulatedDataModule) -> list[dict]:
    return [joined(each.shards) for each in (data.train_set, data.validation_set)]


def regions(run: Run, variant: Variant | None = None) -> None:
    variant, settings = variant or run.analysis.variants["regions"], run.settings
    name, detector = part_of(variant, built(variant)), run.new(variant.factory())
    points = run.simulated(settings.regions.data, example=partial(point_example, Signature(detector)))
    training, validation = map(Samples.of_points, _splits(points))
    _fit_head(run, name, settings.regions, detector.head, training, validation, points.key)

    components = run.simulated(settings.components.data, example=partial(component_example, detector.eval()))
    for kind, trees in (("singles", detector.singles), ("pairs", detector.pairs)):
        training, validation = (Samples.of_components(each, kind) for each in _splits(components))
        if min(len(training.labels), len(validation.labels)) > 1:
            _fit_head(run, f"{name}_{kind}", settings.components, trees, training, validation, components.key)
        else:
            print(f"{name} finds too few components for its trees of {kind} to be trained")
    run.save(name, detector, variant)
