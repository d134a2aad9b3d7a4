# Every age and trouble, for the networks. ict_share counts only when `ict` names a folder.
{cleft_infants: 0.3, other_infants: 0.12, older_clefts: 0.3, bent_noses: 0.25, mishaps: 0.13, unusual_clefts: 0.0, ict_share: 0.6}
