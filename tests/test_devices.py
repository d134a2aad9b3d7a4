"""The CUDA path: guarded on any machine, and run where there is a GPU."""

from collections import Counter

import pytest
import torch
from shapes import mean_distance
from torch.utils._python_dispatch import TorchDispatchMode

from facenet3d import Pipeline
from facenet3d.geometry import neighbours, rendering
from facenet3d.settings.analysis import Settings
from facenet3d.stages.inputs import CentredScan
from facenet3d.stages.landmarks import prediction as network
from facenet3d.stages.registration import allen

WAITS = (
    "_local_scalar_dense",
    "item",
    "is_nonzero",
    "nonzero",
    "equal",
    "_unique2",
    "bincount",
    "repeat_interleave",
    "masked_select",
)


class Waits(TorchDispatchMode):
    """Counts the operations that make the host wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        if name in WAITS and operation is not torch.ops.aten.repeat_interleave.self_int:
            self.counts[name] += 1
        return operation(*args, **(kwargs or {}))


def waits(scans, *overrides):
    pipeline = Pipeline.of(Settings.compose(["device=cpu", *overrides]))
    with Waits() as mode:
        pipeline.run_stages([CentredScan.of(scan) for scan in scans])
    return mode.counts.total()


def assert_same(found, expected, within_mm):
    assert (found.status, found.reason, found.cleft_type) == (expected.status, expected.reason, expected.cleft_type)
    assert mean_distance(found.landmarks, expected.landmarks) < within_mm
    assert found.measures["pd_mm"] == pytest.approx(expected.measures["pd_mm"], abs=within_mm)


def test_no_tensor_is_made_without_a_device(infants, results):
    pipeline = Pipeline.load(device="cpu", batch_size=2)
    with torch.device("meta"):
        found = pipeline([infants["control"][0], infants["left_cleft"][0]])
    assert_same(found[1], results["left_cleft"], 0.02)


def test_waits_for_the_device_grow_with_neither_batch_nor_iterations(infants, monkeypatch):
    monkeypatch.setitem(rendering._PAIRS_PER_CHUNK, "cpu", rendering._PAIRS_PER_CHUNK["cuda"])
    scan = infants["control"][0]
    alone = waits([scan])
    assert 0 < alone < 150
    assert waits([scan] * 3) <= alone + 3
    assert (
        waits([scan], "registration.step_factor=5", "midplane.tolerances=[.1,.1,.1,.05,.05,.05,.03,.03,.03]") <= alone
    )


def test_the_gpus_neighbour_search_gives_the_kd_trees_result(pipeline, infants, results, monkeypatch):
    monkeypatch.setattr(neighbours, "kd_tree_search", neighbours.tiled_search)
    assert_same(pipeline([infants["left_cleft"][0]])[0], results["left_cleft"], 0.005)


@pytest.mark.cuda
def test_cuda_gives_the_cpus_results(infants, results):
    for name, found in zip(infants, Pipeline.load(device="cuda")([scan for scan, _ in infants.values()]), strict=True):
        assert_same(found, results[name], 0.05)


def test_the_loop_that_a_cuda_graph_captures_neither_waits_nor_copies_from_the_host(pipeline, infants, monkeypatch):
    calls, operations = [], []
    monkeypatch.setattr(
        allen.descend, "function", lambda *given, run=allen.descend.function: calls.append(given) or run(*given)
    )
    pipeline([infants["control"][0]])
    monkeypatch.undo()

    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            operations.append(operation.overloadpacket.__name__)
            return operation(*args, **(kwargs or {}))

    with torch.inference_mode(), Noting():
        allen.descend(*calls[0])
    assert len(operations) > 100 and not {*WAITS, "lift_fresh", "_to_copy"} & set(operations)


def test_half_precision_in_the_landmark_network_leaves_the_landmarks_in_place(pipeline, infants, results, monkeypatch):
    monkeypatch.setattr(network, "network_precision", lambda device: torch.autocast(device.type, torch.float16))
    found = pipeline([infants["left_cleft"][0]])[0]
    assert mean_distance(found.landmarks, results["left_cleft"].landmarks) > 1e-5
    assert_same(found, results["left_cleft"], 0.02)


def test_the_thesiss_variants_make_no_tensor_without_a_device_and_ignore_their_batch(infants):
    scans = [infants["control"][0], infants["left_cleft"][0]]
    for midplane in ("learning", "mirror"):
        pipeline = Pipeline.load(device="cpu", preset="thesis", midplane=midplane, batch_size=2)
        with torch.device("meta"):
            found = pipeline(scans)
        assert_same(found[1], pipeline(scans[1:])[0], 0.1)
