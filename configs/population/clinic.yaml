# Half infants with a cleft, and unaffected faces of every age. This is the test split's make-up.
{cleft_infants: 0.5, other_infants: 0.15, older_clefts: 0.0, bent_noses: 0.0, mishaps: 0.0, unusual_clefts: 0.0, ict_share: 1.0}
