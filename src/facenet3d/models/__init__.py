"""The networks, each sized by its constructor, and the bundle that stores them."""

from facenet3d.models.backbones import ResNetLandmarker, UNetLandmarker
from facenet3d.models.finder import FaceFinder
from facenet3d.models.landmarker import Landmarker, ViewPrediction
from facenet3d.models.screenshot import ScreenshotNet

__all__ = ["FaceFinder", "Landmarker", "ResNetLandmarker", "ScreenshotNet", "UNetLandmarker", "ViewPrediction"]
