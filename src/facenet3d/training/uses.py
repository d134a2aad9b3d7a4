"""Which settings each part of a bundle goes by. Any other that the user has changed is refused."""

from facenet3d.core.errors import UsageError
from facenet3d.evaluation.baselines.classifiers import CLASSIFIERS, baselines_for
from facenet3d.evaluation.baselines.regressors import REGRESSORS
from facenet3d.pipeline.loading import built
from facenet3d.settings.analysis import Method
from facenet3d.settings.call import TRAINING_KEYS
from facenet3d.settings.structured import parameters_of
from facenet3d.stages.needs import needs_of
from facenet3d.stages.ranking.monotone import MonotoneRankNet
from facenet3d.training.settings import TrainingSettings

_ALWAYS = ("parts", "out", "cache", "seed", "device", "wandb", "logger", "model", "check_scans")
_LOOP = ("optimizer", "scheduler", "trainer", "workers")
_OWN_LABELS = ("folder", "results", "manifest", "finetune.held_out")
#: A value in a group takes the place of this one in every part's schedule.
_IN_PLACE_OF = {
    "optimizer.lr": "learning_rate",
    "optimizer.weight_decay": "weight_decay",
    "trainer.max_epochs": "epochs",
    "trainer.precision": "precision",
}


def _pipeline(settings: TrainingSettings, *chosen: str) -> list[str]:
    """What a pipeline goes by that has the user's choice in these groups, and the default in the others."""
    variants = settings.analysis.variants
    groups = [group for group in Method._fields if group in chosen or variants[group].is_default]
    needs_regions = any(
        needs_of(built(variants[group])).regions for group in ("extraction", "midplane") if group in groups
    )
    groups = [group for group in groups if group != "ranker" and (group != "regions" or needs_regions)]
    is_own = "architecture" in variants and variants["architecture"].fingerprint
    others = ["registration", "measures", "units", "template_mesh", "batch_size", "cuda", "backend"]
    return [*groups, *others, *["architecture"] * bool(is_own), *["preset"] * bool(chosen)]


def _network(settings: TrainingSettings, part: str) -> list[str]:
    """The finder, the landmark network or the screenshot network."""
    source = (*_OWN_LABELS, *_pipeline(settings)) if settings.folder or settings.results else (f"{part}.data", "ict")
    sizes = ["architecture"] if part == "landmarker" else [f"{part}.network"] * (not getattr(settings, part).warm_start)
    return [f"{part}.schedule", f"{part}.warm_start", "devices", *sizes, *source, *_LOOP]


def _keys(settings: TrainingSettings, part: str) -> list[str]:
    ranker, every = settings.analysis.variants["ranker"], ("extraction", "regions", "landmarks", "midplane")
    is_monotone = isinstance(built(ranker), MonotoneRankNet)
    selects = ["selected_features"] * ("feature_count" in parameters_of(ranker.factory()))
    features = ["ict", "features_from_start"]
    regions = ["regions.data", "regions.schedule", "components", "ict", *_LOOP]
    match part:
        case "finder" | "landmarker" | "screenshot":
            return _network(settings, part)
        case "template":
            return ["template"]
        case "regions":
            return ["regions", *regions]
        case "radii":
            return ["radii", *features, *_pipeline(settings, *every)]
        case "ranker":
            how = [*(f"ranker.{key}" for key in TRAINING_KEYS), *_LOOP] if is_monotone else ["grid_ranker", *selects]
            return ["ranker", *how, *features, *_pipeline(settings, *every)]
        case "calibration":
            return ["calibration", *features, *_pipeline(settings)]
        case "thesis":
            own = ["thesis", "radii", "grid_ranker", "selected_features", "preset"]
            return [*own, *regions, *features, *_network(settings, "screenshot"), *_pipeline(settings)]
        case "intervals":
            listed = "intervals.data" if settings.calibrates_one_choice else "intervals"
            return [listed, "thesis.rankers", "ranker", *features, *_pipeline(settings, *every)]
        case "finetune":
            return ["finetune", "architecture", "devices", "ict", *_OWN_LABELS, *_LOOP, *_pipeline(settings)]
        case _:
            own = ["ranker"] if not is_monotone or not ranker.overridden else []
            return ["results", "manifest", "rater", "preset", *own, *selects]


def _baselines(settings: TrainingSettings) -> list[str]:
    variants, found = settings.analysis.variants, []
    if "thesis" in settings.parts:
        found += [*CLASSIFIERS, *REGRESSORS]
    if "regions" in settings.parts:
        found += [name for head in built(variants["regions"]).children() for name in baselines_for(head, CLASSIFIERS)]
    if "ranker" in settings.parts:
        found += REGRESSORS.keys() & {variants["ranker"].name}
    return list(dict.fromkeys(found))


def refuse_unused(settings: TrainingSettings) -> None:
    call = settings.call
    used = {*_ALWAYS, "baselines", *(key for part in settings.parts for key in _keys(settings, part))}
    unused = {f"{group}.{key}" for group in ("ranker", "regions") for key in TRAINING_KEYS} - used
    if not settings.logger and settings.wandb != "disabled":
        used.remove("wandb")
    call.refuse_unused(
        used, f"the training of {', '.join(settings.parts)}" + " on your own scans" * bool(used & {"folder"}), unused
    )
    for key, name in _IN_PLACE_OF.items():
        if key in call.changed and (own := [each for each in call.changed if each.endswith(f".schedule.{name}")]):
            raise UsageError(f"{key} takes the place of {own[0]}: set one of them")
    if call.has_changed("baselines") and set(settings.baselines) - set(known := _baselines(settings)):
        raise UsageError(f"the baselines of this run are a list of: {', '.join(known) or 'none'}")
