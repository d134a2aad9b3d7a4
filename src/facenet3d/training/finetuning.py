"""Adapting a bundle to a site's own labelled scans.

What a site does differently is split in two. A constant difference in where it puts a landmark becomes a
`Definition`. The network learns from what is left, mixed with simulated scans so that it forgets no cleft.
"""

from dataclasses import replace

from facenet3d.core.fingerprints import fingerprint
from facenet3d.data.landmark_batches import LandmarkBatches
from facenet3d.data.modules import StoredDataModule
from facenet3d.data.site_labels import Labelled, fit_definitions
from facenet3d.models import bundle
from facenet3d.training.held_out import calibrate_on_held_out
from facenet3d.training.landmark_module import LandmarkModule
from facenet3d.training.network_parts import starting_landmarker
from facenet3d.training.run import Run


def finetune(run: Run) -> None:
    part = run.settings.finetune
    (network, sizes), site = starting_landmarker(run, part), run.labelled(finetuning=True, seed=run.seed)
    replay = run.simulated(part.data, workers=run.settings.workers)
    mixed = [*site.train_set.shards] * len(replay.train_set.shards) + [*replay.train_set.shards]
    data = StoredDataModule(mixed, replay.validation_set.shards, **run.loading(part, LandmarkBatches()))
    data.is_simulated = True
    # Other labels make another run, with a checkpoint of its own.
    name = f"finetune-{fingerprint(site.key)[:8]}"
    run.fit(name, part, LandmarkModule, network, data, replay.key, part.warm_start, shared=True)
    bundle.save_part(run.model, "landmarker", network.state_dict(), sizes=sizes)

    tuned, start = (
        run.pipeline(run.model, run.default_method).with_metadata(definitions={}),
        bundle.load_metadata(run.start),
    )
    results = zip(site.scans, tuned(scan.case.scan for scan in site.scans), strict=True)
    found = fit_definitions([Labelled(scan.case, result) for scan, result in results if result.mm_per_unit])
    changes = {"definitions": start.definitions | found, "calibration": start.calibration}
    bundle.save_metadata(run.model, replace(bundle.load_metadata(run.model), **changes))  # type: ignore[arg-type]
    calibrate_on_held_out(run, site)
