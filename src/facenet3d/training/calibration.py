"""Split-conformal calibration: scales each bound until it holds the truth 9 times in 10."""

from collections.abc import Sequence

import numpy as np

from facenet3d.evaluation.scores import Row
from facenet3d.evaluation.summary import values_of
from facenet3d.pipeline.calibration import base_factors
from facenet3d.pipeline.pipeline import Pipeline

COVERAGE = 0.9
# With fewer errors than this a quantile is mostly chance, and the name takes the quantile of all together.
_FEWEST = 50


def recalibrated(factors: dict[str, float], rows: Sequence[Row]) -> dict[str, float]:
    """`rows` were scored with `factors`. Their `excess:` columns are each error over its bound."""
    columns = dict.fromkeys(key for row in rows for key in row if key.startswith("excess:"))
    excess = {column.partition(":")[2]: values_of(rows, column) for column in columns}
    pooled = [value for values in excess.values() for value in values]

    def scale(name: str) -> float:
        own = excess.get(name, [])
        return float(np.quantile(own if len(own) >= _FEWEST else pooled, COVERAGE, method="higher"))

    return {name: round(factors.get(name, 1) * scale(name), 3) for name in factors | excess} if pooled else factors


def raw(pipeline: Pipeline) -> Pipeline:
    """With an interval for every measure, also for one whose factor is yet to be found."""
    return pipeline.with_metadata(calibration=base_factors(pipeline.stages))
