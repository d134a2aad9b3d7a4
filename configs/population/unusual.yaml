# Clefts of many forms, from slits to wide troughs, for the landmark network and the ranker.
cleft_infants: 0.45
other_infants: 0.08
older_clefts: 0.5
bent_noses: 0.25
mishaps: 0.06
unusual_clefts: 0.8
ict_share: 0.4
