# No clefts.
{cleft_infants: 0.0, other_infants: 0.65, older_clefts: 0.0, bent_noses: 0.0, mishaps: 0.0, unusual_clefts: 0.0, ict_share: 1.0}
