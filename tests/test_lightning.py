"""The modules and DataModules as a Lightning user has them, and the config groups around them."""

import io
from functools import partial

import pytest
import torch
from lightning.pytorch import Trainer
from safetensors.torch import load_file
from shapes import everything_in, rows, train

from facenet3d import Pipeline, models, stages
from facenet3d.data import SimulatedDataModule
from facenet3d.models.bundle import SHIPPED
from facenet3d.training import LandmarkModule


def test_a_trainer_of_ones_own_fits_and_validates(tmp_path):
    torch.manual_seed(0)
    data = SimulatedDataModule(4, 2, cache=tmp_path, batch_size=4, steps_per_epoch=12)
    network = models.UNetLandmarker((8, 8, 8, 8))
    module = LandmarkModule(network, partial(torch.optim.AdamW, lr=0.02), torch.optim.lr_scheduler.CosineAnnealingLR)
    trainer = Trainer(accelerator="cpu", max_epochs=2, logger=False, enable_checkpointing=False)
    (before,) = trainer.validate(module, data)
    trainer.fit(module, data)
    assert trainer.callback_metrics["validation/loss"] < before["validation/loss"] - 1
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(0, abs=1e-9)
    assert len(data.train_set) == 4 and data.train_set[-1]["depth"].shape[0] == 5


def test_each_pass_of_a_plain_loop_is_a_new_epoch_that_its_seed_fixes(tmp_path):
    loaders = [
        SimulatedDataModule(2, 1, cache=tmp_path, batch_size=3, steps_per_epoch=1).train_dataloader() for _ in "ab"
    ]
    first, second, again = (next(iter(loaders[k]))["depth"] for k in (0, 0, 1))
    assert first.shape == (3, 128, 128) and torch.equal(first, again) and not torch.equal(first, second)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (models.FaceFinder, (48, 48)),
        (partial(models.UNetLandmarker, (8, 8, 8, 8), (1, 1, 1, 1)), (128, 128)),
        (partial(models.ResNetLandmarker, (1, 1, 1, 1)), (128, 128)),
        (models.ScreenshotNet, (3, 96, 96)),
        (stages.MonotoneRankNet, (414,)),
        (stages.RankBoost, (414,)),
        (lambda: stages.HistogramDetector().head, (72,)),
        (lambda: stages.HammingDetector().head, (10,)),
    ],
)
def test_a_network_is_exported_for_any_batch_size(make, shape):
    network, inputs = make().eval(), torch.rand(3, *shape)
    exported = torch.export.export(network, (inputs[:2],), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    if make is models.FaceFinder:
        torch.export.save(exported, file := io.BytesIO())
        exported = torch.export.load(io.BytesIO(file.getvalue()))
    found, expected = (getattr(each, "__dict__", None) or each for each in (exported.module()(inputs), network(inputs)))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_torchvision_network_learns_from_nothing_on_a_labelled_folder(infant_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("facenet3d.data.site_examples._MOST_PER_SCAN", 2)
    words = "experiment=landmarker budget=tiny architecture=resnet architecture.layers=[1,1,1,1] trainer.max_epochs=1"
    assert train(tmp_path / "run", *words.split(), f"folder={infant_folder}", wandb="offline") == 0
    assert isinstance(
        Pipeline.load(model=tmp_path / "run/model").stages.models.networks["landmarker"], models.ResNetLandmarker
    )
    last = rows(tmp_path / "run/metrics.csv")[-1]
    assert (last["epoch"], last["step"]) == ("1", "2") and float(last["validation/landmark_error_mm"]) > 5
    assert not list((tmp_path / "cache").glob("*")) and b"facenet3d.models" not in everything_in(tmp_path / "run/model")
    tracked = everything_in(tmp_path / "run/wandb")
    assert b"validation/landmark_error_mm" in tracked and b"PNG" not in tracked  # No picture of a patient.


def test_a_sweep_of_training_compares_its_runs_on_the_same_validation_scans(tmp_path):
    words = "-m experiment=smoke parts=[finder] optimizer=muon,sgd optimizer.lr=0.02 scheduler=plateau check_scans=1"
    assert train(tmp_path / "run", *words.split()) == 0
    muon, sgd = rows(tmp_path / "run/summary.csv")
    change = float(sgd["finder_nose_error_mm"]) - float(muon["finder_nose_error_mm"])
    assert change != 0 and float(sgd["finder_nose_error_mm_difference"]) == pytest.approx(change)
    assert (sgd["optimizer"], sgd["finder_nose_error_mm_n"], sgd["found_n"]) == ("sgd", "4", "1")
    start, trained = (
        load_file(each / "finder.safetensors")["head.weight"] for each in (SHIPPED, tmp_path / "run/1/model")
    )
    assert not torch.equal(start, trained) and float(sgd["seconds_per_scan"]) > 0
