import numpy as np
import pytest

from rayimb.config.limits import LIMITS
from rayimb.errors import InputError
from rayimb.splitters.base import SplitInput, validate_index_pairs

Y = np.array([0, 1, 0, 1])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([], "no splits"),
        (None, "returned a NoneType"),
        ([([0], [1], [2])], r"not a \(train, test\) pair"),
        ([([0.0, 1.0], [2])], "dtype float64"),
        ([(Y == 0, Y == 1)], "boolean mask"),
        ([([[0, 1]], [2])], r"shape \(1, 2\)"),
        ([([0, 1], [2]), ([0, 1], [])], "test set of fold 1 is empty"),
        ([([], [2])], "training set of fold 0 is empty"),
        ([([0, 1], [4])], "row index 4"),
        ([([-1, 1], [2])], "row index -1"),
        ([([0, 1], [1, 2])], "row 1 in both"),
        ([([0, 1], [2])] * (LIMITS["folds"] + 1), "2,001 folds"),
    ],
)
def test_validate_index_pairs_rejects_invalid_pairs(pairs, message):
    with pytest.raises(InputError, match=message):
        validate_index_pairs(pairs, SplitInput(Y))


def test_validate_index_pairs_rejects_group_in_both_sets():
    data = SplitInput(Y, groups=np.array([0, 0, 1, 1]))
    assert validate_index_pairs([([0, 1], [2, 3])], data)[0][1].tolist() == [2, 3]
    with pytest.raises(InputError, match=r"one group in both.*GroupKFold"):
        validate_index_pairs([([0, 2], [1, 3])], data)
