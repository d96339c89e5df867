import numpy as np
import pytest

from rayimb.errors import InputError
from rayimb.splitters.base import SplitInput, validate_index_pairs
from rayimb.splitters.holdout import HoldoutSplitter, LastFoldSplitter
from rayimb.splitters.stratified import StratifiedSplitter

Y = (np.arange(200) % 10 == 0).astype(int)


@pytest.mark.parametrize("groups", [None, np.arange(200) // 10])
@pytest.mark.parametrize(
    ("fractions", "expected_sizes"), [((0.7, 0.3), [140, 60]), ((0.6, 0.2, 0.2), [120, 40])]
)
def test_holdout_splitter_matches_fractions(fractions, expected_sizes, groups):
    data = SplitInput(Y, groups)
    (pair,) = validate_index_pairs(HoldoutSplitter(fractions).split(data, 0), data)
    assert [len(indices) for indices in pair] == expected_sizes
    assert [Y[indices].mean() for indices in pair] == pytest.approx([0.1, 0.1])


@pytest.mark.parametrize("fractions", [0.2, (1.0,), (0.5, 0.2), (1.2, -0.2)])
def test_holdout_splitter_rejects_invalid_fractions(fractions):
    with pytest.raises(InputError, match="fractions cannot be"):
        HoldoutSplitter(fractions)


def test_last_fold_splitter_returns_last_pair():
    splitter = StratifiedSplitter(4)
    data = SplitInput(Y)
    np.testing.assert_equal(LastFoldSplitter(splitter).split(data, 0), splitter.split(data, 0)[-1:])
