"""The stages: a Protocol for each, the records that they pass on, and the shipped variants.

A stage takes and gives batched tensors, which stay on their device.
"""

from facenet3d.geometry.closest import Surface
from facenet3d.stages.extraction.cropping import Crop
from facenet3d.stages.extraction.network import NetworkExtraction
from facenet3d.stages.extraction.protocol import ExtractionMethod, FoundFaces
from facenet3d.stages.extraction.thesis import ThesisExtraction
from facenet3d.stages.faces import CroppedFaces, LocatedFaces
from facenet3d.stages.inputs import Known, ScanBatch
from facenet3d.stages.landmarks.deformable import DeformableLandmarks
from facenet3d.stages.landmarks.geometric import GeometricLandmarks
from facenet3d.stages.landmarks.network import NetworkLandmarks
from facenet3d.stages.landmarks.prediction import Predictor
from facenet3d.stages.landmarks.protocol import LandmarkMethod, Placement, carried_over
from facenet3d.stages.landmarks.records import Landmarks
from facenet3d.stages.measures.asymmetry import GridAsymmetry
from facenet3d.stages.measures.protocol import Asymmetry, AsymmetryMethod
from facenet3d.stages.midplane.alandmark import LandmarkPlane
from facenet3d.stages.midplane.direct import DirectPlane
from facenet3d.stages.midplane.learning import LearningPlane
from facenet3d.stages.midplane.learning2011 import Learning2011Plane
from facenet3d.stages.midplane.mirror import MirrorPlane
from facenet3d.stages.midplane.mlandmark import ManualLandmarkPlane
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.midplane.protocol import PlaneMethod
from facenet3d.stages.midplane.robust import RobustPlane
from facenet3d.stages.needs import Models, Needs, require
from facenet3d.stages.ranking.features import SUMMARY_FEATURES, feature, features_of
from facenet3d.stages.ranking.linear import LinearRegression
from facenet3d.stages.ranking.monotone import MonotoneRankNet
from facenet3d.stages.ranking.protocol import Ranker, SeverityRanker
from facenet3d.stages.ranking.rankboost import RankBoost
from facenet3d.stages.ranking.ranknet import RankNet
from facenet3d.stages.ranking.svr import SVMRegression
from facenet3d.stages.regions.hamming import HammingDetector
from facenet3d.stages.regions.histograms import HistogramDetector
from facenet3d.stages.regions.protocol import RegionDetector
from facenet3d.stages.registration.allen import AllenRegistration, Level
from facenet3d.stages.registration.protocol import Registration, RegistrationMethod

__all__ = [  # noqa: RUF022 (The reference lists them in this order.)
    "Needs", "Models", "require",
    "ExtractionMethod", "ScanBatch", "Known", "FoundFaces", "Crop", "NetworkExtraction", "ThesisExtraction",
    "RegionDetector", "HistogramDetector", "HammingDetector",
    "LandmarkMethod", "CroppedFaces", "Placement", "Landmarks", "carried_over",
    "Predictor", "NetworkLandmarks", "GeometricLandmarks", "DeformableLandmarks",
    "RegistrationMethod", "Registration", "AllenRegistration", "Level",
    "PlaneMethod", "LocatedFaces", "Surface",
    "Midplane", "RobustPlane", "MirrorPlane", "LandmarkPlane", "ManualLandmarkPlane",
    "DirectPlane", "LearningPlane", "Learning2011Plane",
    "AsymmetryMethod", "Asymmetry", "GridAsymmetry",
    "SeverityRanker", "Ranker", "SUMMARY_FEATURES", "feature", "features_of",
    "MonotoneRankNet", "LinearRegression", "SVMRegression", "RankNet", "RankBoost",
]  # fmt: skip
