# Mostly clefts. This is also the reference cohort of the severity scale.
{cleft_infants: 0.65, other_infants: 0.1, older_clefts: 0.4, bent_noses: 0.0, mishaps: 0.0, unusual_clefts: 0.0, ict_share: 0.4}
