import numpy as np

from rayimb.splitters.base import SplitInput
from rayimb.splitters.stratified import StratifiedSplitter
from rayimb.splitters.subsampling import subsample_class


def test_subsample_class_retains_nested_subsets_evenly_across_folds():
    y = (np.arange(200) % 5 == 0).astype(int)
    pairs = StratifiedSplitter(4).split(SplitInput(y), 0)
    larger_mask = subsample_class(y, pairs, class_index=1, retained_count=20, seed=0)
    smaller_mask = subsample_class(y, pairs, class_index=1, retained_count=8, seed=0)
    assert smaller_mask[y == 0].all()
    assert larger_mask[smaller_mask].all()
    assert [(y * smaller_mask)[test].sum() for _, test in pairs] == [2, 2, 2, 2]
