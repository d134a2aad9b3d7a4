"""Every setting is used or refused."""

import copy
import inspect
import subprocess
import sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import pytest
from lightning.pytorch import Trainer

from facenet3d import Pipeline, UsageError
from facenet3d.cli import main
from facenet3d.core.fingerprints import fingerprint
from facenet3d.data.examples import network_example
from facenet3d.data.labelled import LabelledDataModule
from facenet3d.data.ranking_batches import ranking_example
from facenet3d.data.region_samples import component_example
from facenet3d.data.shards import Shards
from facenet3d.evaluation.outcome import Outcome
from facenet3d.experiments.runs import command_module
from facenet3d.models import bundle
from facenet3d.settings import targets
from facenet3d.settings.analysis import Settings
from facenet3d.settings.call import CONFIGS, STAGES, Call, choices_in, leaves, shipped_config
from facenet3d.settings.structured import checked_arguments
from facenet3d.simulation.subjects import Population
from facenet3d.stages import MonotoneRankNet
from facenet3d.training import fitting, loggers
from facenet3d.training import main as training
from facenet3d.training import run as runs


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train experiment=landmarker +landmarker.width=64", "no setting landmarker.width"),
        ("train experiment=finder finder.schedule.epoch=1", "Did you mean finder.schedule.epochs"),
        ("train experiment=finder finder.schedule.epochs=1.5", "must be a whole number"),
        ("train experiment=finder landmarker.schedule.epochs=1", "no effect on the training of finder"),
        ("train experiment=landmarker folder=x landmarker.data.scans=5", "no effect"),
        ("train experiment=ranker ranker=svr ranker.schedule.epochs=1", "no effect"),
        ("train experiment=finder optimizer.lr=0.1 finder.schedule.learning_rate=0.2", "set one of them"),
        ("train experiment=smoke scans=3", "no setting scans"),
        ("train experiment=table_6_2", "not one for `train`"),
        ("evaluate experiment=folder folder=x scans=3", "no effect on the study accuracy of a labelled folder"),
        ("evaluate experiment=table_6_2 population=varied", "no effect"),
        ("evaluate executor=ray", "no effect"),
        ("evaluate population.ict_share=0.5", "without ict="),
        ("evaluate midplane=mine", "--config-dir"),
        ("evaluate hydra.run.dir=x", "out="),
        ("evaluate -m midplane.tolerances=[],[-1]", "not empty"),
        ("simulate --out x population.mishaps=2", "from 0 to 1"),
        ("analyze . --out x regions=hamming", "no effect"),
        ("analyze . --out x ranker=svr ranker.cost=5", "chosen in training"),
        ("analyze . --out x architecture=resnet", "not trained as"),
        ("analyze . --out x landmarks.views=[close_up]", "whole_face"),
        ("analyze . --out x +colour=true", "no setting colour"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(words, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2 and cause in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("mine", "name: mine", "_target_"), ("mine", "_target_: nowhere.Mine", "imported"), ("network", "", "rename it")],
)
def test_a_config_of_ones_own_never_runs_another_variant(tmp_path, name, text, cause):
    (tmp_path / "landmarks").mkdir()
    (tmp_path / f"landmarks/{name}.yaml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        Pipeline.load(config_dir=tmp_path, landmarks=name)


def test_a_shipped_config_holds_every_parameter_of_its_class_at_its_default():
    for config in (shipped_config(f"{group}/{name}") for group in STAGES for name in choices_in(CONFIGS, group)):
        make = targets.factory(config, "")
        defaults = {name: each.default for name, each in inspect.signature(make.func).parameters.items()}
        defaults.pop("feature_count", None)  # That is `selected_features`.
        assert make.keywords == checked_arguments(make.func, defaults)


def test_every_experiment_is_accepted_by_its_command():
    for name in choices_in(CONFIGS, "experiment"):
        text = (CONFIGS / f"experiment/{name}.yaml").read_text()
        command = "train" if "train.py:" in text else "evaluate"
        call = Call(command, (f"experiment={name}", *["folder=x"] * ("needs `folder`" in text)))
        vars(call)["changed"] = call.typed[1:]  # Spares composing it a second time.
        assert command_module(command).settings_of(call).out.name.endswith(name)


@pytest.mark.parametrize(
    "changes",
    [
        {"extraction": {"looks": [4, 2]}},
        {"landmarks": {"views": ["whole_face"]}},
        {"landmarks": {"mirrored": False}},
        {"registration": {"modes": 0}},
        {"measures": {"points": 5000}},
    ],
    ids=str,
)
def test_a_stages_parameter_changes_its_result_and_the_version(infants, results, changes):
    (result,), usual = Pipeline.load(**changes)([infants["left_cleft"][0]]), results["left_cleft"]
    assert result.model_version != usual.model_version
    assert 0 < abs(result.measures["rd_mm"] - usual.measures["rd_mm"]) < 0.5


def test_cached_examples_are_keyed_by_all_that_shapes_them(pipeline, tmp_path):
    def key(pipeline=pipeline, **changes):
        return replace(Shards(tmp_path, partial(ranking_example, pipeline), Population(), "train", 0, 1), **changes).key

    for name in ("one", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "ict_facekit.npz").write_text(name)
    template = replace(pipeline.bundle.template, vertices=2 * pipeline.bundle.template.vertices)
    keys = [
        *(key(), key(seed=1), key(split="validation"), key(population=Population(mishaps=0.1))),
        *(key(population=Population(ict_folder=tmp_path / name)) for name in ("one", "other")),
        *(
            key(Pipeline.load(**each))
            for each in ({"registration": {"step_factor": 2}}, {"units": "mm"}, {"midplane": "mirror"})
        ),
        key(pipeline.with_bundle(replace(pipeline.bundle, template=template))),
    ]
    assert len(set(keys)) == len(keys) and key(Pipeline.load(ranker="svr"), folder=Path("elsewhere")) == keys[0]


def test_an_object_takes_trainings_settings_beside_it_but_no_parameter():
    given = {"experiment": "ranker", "ranker": MonotoneRankNet()}
    assert training.settings_of(Call.of_keywords("train", given | {"ranker.data.scans": 7})).ranker.data.scans == 7
    for key in ("ranker.hidden", "+ranker.width"):
        with pytest.raises(UsageError, match="no effect on the object"):
            Call.of_keywords("train", given | {key: 7})


def test_version():
    assert subprocess.check_output([sys.executable, "-m", "facenet3d", "--version"], text=True).split()[1] == version(
        "facenet3d"
    )


class Stop(Exception):  # noqa: N818
    pass


class Bench:
    """Runs a part with the slow work left out, and notes what that work would have been given."""

    def __init__(self, folder, patch):
        self.folder, self.trace, self.expected = folder, [], None
        bundle.copy_bundle(bundle.SHIPPED, folder / "model")
        shards, load = {}, Shards.load

        def stored(wanted, workers):
            self.note(wanted.key, wanted.scans, wanted.folder, workers)
            kind = getattr(wanted.example, "func", wanted.example)
            if kind not in shards:
                if kind is component_example:  # An untrained detector finds none.
                    trained = Pipeline.load(midplane="learning").stages.models.regions
                    wanted = replace(wanted, example=partial(kind, trained))
                shards[kind] = load(replace(wanted, scans=3, folder=folder), 0)
            return shards[kind]

        def labelled(data):
            self.note(data.held_out, data._places)
            data.key = ""
            return [stored(Shards(folder, network_example, Population(), "train", 0, 3), 0)] * 2

        def fit(trainer, module, data, **_):
            loader, optimizer = data.train_dataloader(), module.make_optimizer(module.network.named_parameters())
            rates = [
                {key: value for key, value in group.items() if key != "params"} for group in optimizer.param_groups
            ]
            loop = trainer.max_epochs, trainer.precision, trainer.gradient_clip_val, trainer.accumulate_grad_batches
            more = trainer.num_sanity_val_steps, trainer.num_devices, [type(each) for each in trainer.callbacks]
            start = next(iter(module.network.state_dict().values())), [p.shape for p in module.network.parameters()]
            self.note(
                loop, more, rates, module.make_scheduler, len(loader), loader.dataset.size, loader.dataset.seed, start
            )

        patch(Shards, "load", stored)
        patch(LabelledDataModule, "load", labelled)
        patch(Trainer, "fit", fit)
        patch(fitting.Fitting, "_validated", lambda *_: Outcome())
        patch(loggers, "tracked_run", lambda name, out, tracker, _: self.note(tracker) or nullcontext())
        patch(runs, "log_to_wandb", lambda *_: None)
        patch(runs, "simulated_cases", partial(self.note, last=True))
        patch(training, "learn_template", partial(self.note, last=True))
        patch(bundle, "save_part", lambda folder, part, state, *_, **__: self.note(state, last=True))
        analysing = runs.Run.analysing
        patch(
            runs.Run,
            "analysing",
            lambda run, how: self.note(run.settings.features_from_start, how.method) or analysing(run, how),
        )

    def note(self, *given, last=False):
        self.trace.append(fingerprint(given))
        if last or (self.expected and self.trace != self.expected[: len(self.trace)]):
            raise Stop

    @cache  # noqa: B019
    def call(self, words):
        call = Call("train", (*words.split(), "budget=tiny", f"out={self.folder}", "device=cpu"))
        return call.values and call

    def settings(self, words, key=None, value=None):
        """Composing takes long, so the value is put into a config that is composed already."""
        call = copy.copy(self.call(words))
        values = copy.deepcopy(call.values)
        if key:
            *groups, name = key.split(".")
            inner = values
            for group in groups:
                inner = inner[group]
            inner[name] = value
        vars(call).update(_composed=(values, call._composed[1]), changed=[key] * bool(key))
        return training.settings_of(call)

    def traced(self, settings, expected=None):
        self.trace, self.expected, run = [], expected, runs.Run(settings)
        run.model = self.folder / "model"
        with suppress(Stop):
            training._TRAINING[settings.parts[0]](run)
        return self.trace


def other(key, value):
    if key.endswith("precision"):
        return "bf16-mixed"
    if isinstance(value, bool):
        return not value
    if isinstance(value, list):
        return [each + 1 for each in value] if isinstance(value[0], int) else value[1:]
    if isinstance(value, int | float):
        return value + 1 if isinstance(value, int) else value / 2 + 0.01
    words = {"trainer.max_epochs": 7, "wandb": "online", "intervals.landmarks.network": "thesis"}
    return words.get(key, 0.02 if key.startswith("optimizer") else "network")


#: The run that goes by each group of settings. The finder's goes by the rest.
RUNS = {
    part: f"experiment={part}" for part in ("landmarker", "template", "ranker", "calibration", "regions", "screenshot")
}
RUNS |= {"radii": "experiment=radii", "components": "experiment=regions", "architecture": "experiment=landmarker"}
RUNS |= dict.fromkeys(("grid_ranker", "selected_features"), "experiment=ranker ranker=linear")
RUNS |= dict.fromkeys(("finetune", "folder", "manifest"), "experiment=finetune folder=x")
RUNS |= {"features_from_start": "experiment=calibration"}
RUNS |= {"intervals": "experiment=intervals intervals.planes=[robust,mirror] thesis.rankers=[]"}
#: tests/test_training.py and test_lightning.py see the effect of these in whole runs.
ELSEWHERE = {"parts", "out", "results", "rater", "baselines", "check_scans", "thesis", "ict"}
IN_EVERY_RUN = {"parts", "out", "cache", "seed", "wandb", "logger", "check_scans"}


def test_each_training_setting_has_an_effect_on_its_part_and_is_refused_by_another(tmp_path, monkeypatch):
    bench, usual, without_effect, accepted = Bench(tmp_path, monkeypatch.setattr), {}, [], []
    analysis = leaves(Call("analyze").values)
    keys = [key for key in leaves(bench.call("experiment=all").values) if key not in analysis and key[-1] != "_"]
    assert len(keys) > 150 and Settings.keys() & {key.partition(".")[0] for key in keys} == {
        "ranker",
        "regions",
        "architecture",
    }
    for key in [*keys, "ranker.hidden", "regions.centres"]:
        group = key.partition(".")[0]
        words = RUNS.get(group, "experiment=finder")
        value = leaves(bench.call(words).values)[key]
        if group not in IN_EVERY_RUN | {"architecture"}:
            with suppress(UsageError):
                bench.settings(
                    "experiment=calibration" if group == "template" else "experiment=template",
                    key,
                    ["svc"] if value == [] else other(key, value),
                )
                accepted.append(key)
        if group not in ELSEWHERE:
            usual[words] = usual.get(words) or bench.traced(bench.settings(words))
            if bench.traced(bench.settings(words, key, other(key, value)), usual[words]) == usual[words]:
                without_effect.append(key)
    assert (without_effect, accepted) == ([], [])
    assert all(
        bench.traced(bench.settings(words)) == usual[words] for words in ("experiment=finder", "experiment=regions")
    )
