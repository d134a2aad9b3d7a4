# Sections 5.1 and 5.2: multi-scale histograms and an SVM.
_target_: facenet3d.stages.regions.histograms.HistogramDetector
centres: 512  # support vectors
