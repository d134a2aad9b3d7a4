"""Training the models of a bundle: a LightningModule for each network, and the command around them."""

from facenet3d.training.finder_module import FinderModule
from facenet3d.training.head_module import HeadModule
from facenet3d.training.landmark_module import LandmarkModule
from facenet3d.training.module import NetworkModule
from facenet3d.training.optimization import MuonWithAdam, Trapezoid
from facenet3d.training.ranker_module import RankerModule
from facenet3d.training.screenshot_module import ScreenshotModule

__all__ = [  # noqa: RUF022 (The reference lists them in this order.)
    "NetworkModule", "LandmarkModule", "FinderModule", "ScreenshotModule", "RankerModule", "HeadModule",
    "MuonWithAdam", "Trapezoid",
]  # fmt: skip
