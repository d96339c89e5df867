"""The contract of `Splitter`, for every registered splitter and for adapted scikit-learn objects."""

import pickle

import numpy as np
import pytest
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

from rayimb.registry import list_part_names
from rayimb.splitters.base import SplitInput, Splitter, are_forward_chaining, validate_index_pairs
from rayimb.splitters.holdout import LastFoldSplitter
from rayimb.splitters.sklearn_adapter import as_splitter

ROW_COUNT = 120
ROW_INDICES = np.arange(ROW_COUNT)
Y = (ROW_INDICES % 5 == 0).astype(int)
GROUPS = ROW_INDICES // 10

pytestmark = pytest.mark.filterwarnings("error")


class ExpandingWindow:
    """A forward-chaining splitter without a scikit-learn base class."""

    def split(self, X, y=None, groups=None):
        for boundary in (len(X) // 2, 3 * len(X) // 4):
            yield np.arange(boundary), np.arange(boundary, len(X))


CV_VALUES = {
    **{name: name for name in list_part_names("splitter")},
    "integer": 3,
    "kfold": KFold(3),
    "shuffled-kfold": KFold(3, shuffle=True),
    "random-state-instance": KFold(3, shuffle=True, random_state=np.random.RandomState(0)),
    "repeated": RepeatedStratifiedKFold(n_splits=2, n_repeats=2),
    "group-kfold": GroupKFold(3),
    "leave-one-group-out": LeaveOneGroupOut(),
    "time-series": TimeSeriesSplit(3),
    "shuffle": ShuffleSplit(2),
    "predefined": PredefinedSplit(ROW_INDICES % 3),
    "custom-class": ExpandingWindow(),
    "index-pairs": [(list(range(80)), list(range(80, ROW_COUNT)))],
    "last-kfold": LastFoldSplitter(as_splitter(KFold(3))),
    "last-window": LastFoldSplitter(as_splitter(ExpandingWindow())),
}
FORWARD_CHAINING_CASES = {
    "time-series",
    "custom-class",
    "index-pairs",
    "temporal",
    "temporal-holdout",
    "last-window",
}
GROUPED_CASES = {"group-kfold", "leave-one-group-out"}


@pytest.fixture(params=list(CV_VALUES))
def case_name(request):
    return request.param


@pytest.fixture
def splitter(case_name):
    return as_splitter(CV_VALUES[case_name])


@pytest.fixture
def data(case_name):
    return SplitInput(Y, GROUPS if case_name in GROUPED_CASES else None)


def test_splitter_has_name_and_traits(splitter):
    assert isinstance(splitter, Splitter)
    assert splitter.kind == "splitter"
    assert splitter.name
    assert 0 < len(splitter.traits.description) <= 60
    assert splitter.min_class_rows >= 1


def test_split_returns_valid_index_pairs(splitter, data):
    assert validate_index_pairs(splitter.split(data, 0), data)


def test_split_depends_only_on_data_and_seed(splitter, data):
    expected_pairs = splitter.split(data, 0)
    splitter.split(data, 1)
    np.testing.assert_equal(splitter.split(data, 0), expected_pairs)
    np.testing.assert_equal(pickle.loads(pickle.dumps(splitter)).split(data, 0), expected_pairs)


def test_split_accepts_groups_without_warning(splitter):
    assert splitter.split(SplitInput(Y, GROUPS), 0)


def test_splitter_repr_is_stable(splitter, data):
    expected_repr = repr(splitter)
    splitter.split(data, 0)
    assert repr(splitter.detect_forward_chaining(data, 0)) == expected_repr
    assert repr(pickle.loads(pickle.dumps(splitter))) == expected_repr
    assert "0x" not in expected_repr


def test_inner_splitter_preserves_row_order_and_groups(splitter, data, case_name):
    inner_splitter = splitter.detect_forward_chaining(data, 0).make_inner_splitter(3)
    inner_data = SplitInput(Y[:90], GROUPS[:90])
    pairs = validate_index_pairs(inner_splitter.split(inner_data, 0), inner_data)
    assert len(pairs) == 3
    assert are_forward_chaining(pairs) == (case_name in FORWARD_CHAINING_CASES)


def test_search_splitter_splits_training_set(splitter, data, case_name):
    train, _ = splitter.split(data, 0)[-1]
    subset = SplitInput(Y[train], None if data.groups is None else GROUPS[train])
    search_splitter = splitter.detect_forward_chaining(data, 0).make_search_splitter(3)
    pairs = validate_index_pairs(search_splitter.split(subset, 0), subset)
    assert are_forward_chaining(pairs) == (case_name in FORWARD_CHAINING_CASES)


def test_as_splitter_renames_copy(splitter):
    original_name = splitter.name
    assert as_splitter(splitter, "renamed").name == "renamed"
    assert splitter.name == original_name
