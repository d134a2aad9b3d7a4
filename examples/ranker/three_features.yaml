_target_: own_ranker.ThreeFeatures
