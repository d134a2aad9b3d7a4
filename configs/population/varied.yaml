# Every age and trouble, for the networks. ict_share counts only when `ict` names a folder.
{cleft_infants: 0.33, other_infants: 0.12, older_clefts: 0.3, mishaps: 0.08, ict_share: 0.55}
