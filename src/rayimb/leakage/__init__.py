"""Detection of dependent rows (duplicates, entities, time order) and of target leaks."""

from rayimb.leakage.detection import RowDependence, apply_split_rule, detect_row_dependence, detect_split_rule
from rayimb.leakage.split_keys import SplitKeys, compute_split_keys
from rayimb.leakage.target_leaks import find_target_leaks

__all__ = [
    "RowDependence",
    "SplitKeys",
    "apply_split_rule",
    "compute_split_keys",
    "detect_row_dependence",
    "detect_split_rule",
    "find_target_leaks",
]
