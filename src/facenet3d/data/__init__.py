"""Scans with their truth, and the Datasets and DataModules that networks learn from."""

from facenet3d.core.exports import lazy_exports

_MODULES = {
    "SimulatedDataModule": "simulated",
    "LabelledDataModule": "labelled",
    "ScanDataModule": "modules",
    "ScanExamples": "modules",
    "Batches": "modules",
    "LandmarkBatches": "landmark_batches",
    "FinderBatches": "finder_batches",
    "ScreenshotBatches": "screenshot_batches",
    "RankingBatches": "ranking_batches",
}
__all__ = list(_MODULES)
# Evaluation uses this package too, and must do without Lightning.
__getattr__ = lazy_exports(__name__, _MODULES)
