"""`train.py`: trains the chosen parts of a bundle and takes the others from earlier runs or the one it starts from."""

import shlex
from collections.abc import Callable

import torch

from facenet3d.data.cases import simulated_cases
from facenet3d.evaluation.accuracy import accuracy_outcome, warmed_up
from facenet3d.evaluation.outcome import Outcome
from facenet3d.evaluation.scores import score_cases
from facenet3d.models import bundle
from facenet3d.settings.analysis import Settings
from facenet3d.settings.call import Call
from facenet3d.settings.overrides import key_of
from facenet3d.settings.variants import LEARNT
from facenet3d.simulation.subjects import Population
from facenet3d.training import network_parts, ranker_parts, region_parts, uncertainty_parts
from facenet3d.training.finetuning import finetune
from facenet3d.training.new_bundle import MODEL, new_bundle
from facenet3d.training.own_ranking import own_ranking
from facenet3d.training.run import Run
from facenet3d.training.settings import PARTS, TrainingSettings
from facenet3d.training.template_modes import learn_template
from facenet3d.training.uses import refuse_unused

_CHECK_SCANS_IN_A_SWEEP = 20


def _template(run: Run) -> None:
    part = run.settings.template
    bundle.save_part(run.model, "template", learn_template(part.heads, part.modes, run.seed).state_dict())


def _thesis(run: Run) -> None:
    """Every part that only the thesis's variants use, with the rankers on the features of `preset=thesis`."""
    thesis = run.analysis.choosing(**Settings.compose(["preset=thesis"]).method._asdict())
    for name in run.settings.thesis.detectors:
        region_parts.regions(run, run.analysis.choosing(regions=name).variants["regions"])
    network_parts.screenshot(run)
    uncertainty_parts.radii(run, thesis)
    for name in run.settings.thesis.rankers:
        ranker_parts.ranker(run, thesis.choosing(ranker=name))


_TRAINING: dict[str, Callable[[Run], None]] = {
    "finder": network_parts.finder,
    "landmarker": network_parts.landmarker,
    "template": _template,
    "regions": region_parts.regions,
    "screenshot": network_parts.screenshot,
    "radii": uncertainty_parts.radii,
    "ranker": ranker_parts.ranker,
    "calibration": uncertainty_parts.calibration,
    "thesis": _thesis,
    "intervals": uncertainty_parts.intervals,
    "finetune": finetune,
    "ranking": own_ranking,
}


def settings_of(call: Call) -> TrainingSettings:
    refuse_unused(settings := TrainingSettings.of(call))
    return settings


def _how_to_use(settings: TrainingSettings) -> str:
    variants, folder = settings.analysis.variants, settings.analysis.config_dir
    needed = [each for group, each in variants.items() if group in ("ranker", "regions") and not each.is_default]
    needed += [each for group, each in variants.items() if group == "architecture" and each.fingerprint]
    needed += [each for group, each in variants.items() if group in ("landmarks", "midplane") and each.fingerprint]
    own = [f"--config-dir {folder}"] * any(not each.usual_config and each.given is None for each in needed)
    keys = {f"{v.group}.{key}" for v in needed for key in v.overridden if v.group not in LEARNT or key in v.text}
    repeated = [shlex.quote(word) for word in settings.call.overrides if ".".join(key_of(word).split(".")[:2]) in keys]
    return " ".join([*own, f"model={settings.out / MODEL}", *(f"{v.group}={v.name}" for v in needed), *repeated])


def run(settings: TrainingSettings, in_sweep: bool) -> Outcome:
    training = Run(settings)
    bundle.Bundle.load(training.start, torch.device("cpu"))  # A wrong `model` is refused before any work.
    with new_bundle(training.out, training.sources) as training.model:
        for part in (part for part in PARTS if part in settings.parts):
            torch.manual_seed(training.seed)
            _TRAINING[part](training)
    if scans := _CHECK_SCANS_IN_A_SWEEP * in_sweep if settings.check_scans is None else settings.check_scans:
        pipeline = training.pipeline(training.out / MODEL, settings.analysis)
        rows = score_cases(pipeline, warmed_up(pipeline, simulated_cases(Population(), "validation", 0, scans)))
        training.outcome |= (checked := accuracy_outcome(rows, pipeline, f"{scans} simulated validation scans"))
        print(f"The new bundle on {checked.data}:", checked.as_text(), sep="\n")
    print(f"Use the bundle with {_how_to_use(settings)}")
    return training.outcome
