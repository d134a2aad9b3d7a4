# Sections 5.1 and 5.2: multi-scale histograms and an SVM.
name: histograms
