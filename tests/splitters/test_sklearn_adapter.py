from itertools import repeat

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, PredefinedSplit, ShuffleSplit

from rayimb.errors import InputError
from rayimb.splitters.base import SplitInput
from rayimb.splitters.sklearn_adapter import as_splitter
from rayimb.splitters.stratified import StratifiedSplitter

DATA = SplitInput(np.arange(30) % 2)


class EndlessSplitter:
    def split(self, X):
        return repeat(([0], [1]))


class FailingSplitter:
    def split(self, X, y):
        raise KeyError("date")


def test_split_seeds_unset_random_state_without_mutation():
    cv = ShuffleSplit(2)
    expected_pairs = list(ShuffleSplit(2, random_state=5).split(DATA.y))
    np.testing.assert_equal(as_splitter(cv).split(DATA, 5), expected_pairs)
    assert cv.random_state is None


def test_split_preserves_explicit_random_state():
    cv = KFold(3, shuffle=True, random_state=1)
    np.testing.assert_equal(as_splitter(cv).split(DATA, 5), list(cv.split(DATA.y)))


def test_split_does_not_advance_random_state_instance():
    random_state = np.random.RandomState(0)
    as_splitter(ShuffleSplit(2, random_state=random_state)).split(DATA, 5)
    assert random_state.rand() == np.random.RandomState(0).rand()


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (GroupKFold(3), "cv=GroupKFold cannot split 30 rows.*Name the group column"),
        (KFold(31), "cv=KFold cannot split"),
        (FailingSplitter(), "cv=FailingSplitter.*KeyError: 'date'"),
        (EndlessSplitter(), "cv yields more than the limit"),
        (PredefinedSplit([0, 1, 0]), "cv assigns 3 rows"),
    ],
)
def test_split_reports_failure_as_input_error(cv, message):
    with pytest.raises(InputError, match=message):
        as_splitter(cv).split(DATA, 0)


def test_split_rejects_leave_one_out_before_generating_pairs():
    with pytest.raises(InputError, match=r"1,000,000 folds.*cv"):
        as_splitter(LeaveOneOut()).split(SplitInput(np.zeros(1_000_000, dtype=int)), 0)


def test_as_splitter_converts_integer_to_stratified_folds():
    assert as_splitter(np.int64(4)) == as_splitter("stratified:fold_count=4") == StratifiedSplitter(4)


def test_as_splitter_stores_pairs_of_generator():
    splitter = as_splitter(KFold(3).split(DATA.y))
    assert len(splitter.split(DATA, 0)) == len(splitter.split(DATA, 1)) == 3
    assert repr(splitter) == repr(as_splitter(list(KFold(3).split(DATA.y))))
    assert repr(splitter) != repr(as_splitter(KFold(3, shuffle=True, random_state=0).split(DATA.y)))


@pytest.mark.parametrize("value", [1, True, 0.2, None, KFold, [1, 2], 10**6, repeat(([0], [1]))])
def test_as_splitter_rejects_invalid_value(value):
    with pytest.raises(InputError, match="cv"):
        as_splitter(value)
