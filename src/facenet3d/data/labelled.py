"""A site's labelled scans for training."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facenet3d.core import anatomy
from facenet3d.core.errors import UsageError
from facenet3d.core.fingerprints import fingerprint
from facenet3d.data.modules import ScanDataModule
from facenet3d.data.shards import Batch
from facenet3d.data.site_examples import site_examples
from facenet3d.data.site_labels import analysed, fit_definitions, labelled_cases, split_by_subject
from facenet3d.pipeline.pipeline import Pipeline

_Place = str | os.PathLike | None


class LabelledDataModule(ScanDataModule):
    """The scans of a labelled `folder`, and the corrected ones of an output folder `results`, split by subject.

    `manifest` gives the subjects, of which the share `held_out` is for validation. A network must learn more than a
    folder labels, so `pipeline`, by default the shipped one, supplies the other landmarks and what is head. With
    `finetuning`, a constant difference from its landmarks is taken out of the labels, and only the crops are used.
    The other arguments are `ScanDataModule`'s.
    """

    def __init__(
        self,
        folder: _Place = None,
        results: _Place = None,
        manifest: _Place = None,
        held_out: float = 0.25,
        pipeline: Pipeline | None = None,
        finetuning: bool = False,
        **loading: Any,
    ) -> None:
        super().__init__(**loading)
        if not (folder or results):
            raise UsageError("this needs folder=DIR, with scans and landmark files, or results=DIR, with corrections")
        self._places = [Path(each) if each else None for each in (folder, results, manifest)]
        self.held_out, self.pipeline, self.finetuning = held_out, pipeline, finetuning

    def load(self) -> tuple[Sequence[Batch], Sequence[Batch]]:
        (folder, results, manifest), rng = self._places, np.random.default_rng(self.seed)
        pipeline = (self.pipeline or Pipeline.load()).with_metadata(definitions={})
        self.cases, self.held_out_cases = split_by_subject(
            labelled_cases(folder, results), manifest, self.held_out, rng
        )
        self.scans, held_out = analysed(pipeline, self.cases), analysed(pipeline, self.held_out_cases)
        if not (self.scans and held_out):
            raise UsageError("too few of the labelled scans could be analysed")
        self.key = fingerprint(pipeline, [(case.name, case.truth.landmarks, case.scan.vertices) for case in self.cases])
        offsets = dict.fromkeys(anatomy.ON_SKIN, (0.0, 0.0, 0.0))
        if self.finetuning:
            offsets = {name: each.offset for name, each in fit_definitions(self.scans).items()}
        training = site_examples(rng, self.scans, offsets, not self.finetuning)
        return [training], [site_examples(np.random.default_rng(0), held_out, offsets, not self.finetuning, repeats=1)]
