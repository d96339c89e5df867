import pytest

from rayimb.backend.tasks import prepare_fold
from rayimb.evaluation.fold_data import LabeledData
from rayimb.registry import get_part
from rayimb.splitters.base import Split
from tests.examples import make_numeric_frame


def make_labeled_data(classes):
    """Return 255 rows of the first class and 45 rows of the second."""
    frame = make_numeric_frame()
    X = frame.drop(columns="y")
    return LabeledData(X, frame["y"].to_numpy(), None, dict.fromkeys(X, "numeric"), classes)


@pytest.mark.parametrize("classes", [["no", "yes"], [1, 0], [False, True], [0.0, 1.5]])
def test_prepare_fold_pads_majority_class(classes):
    data = make_labeled_data(classes)
    row_indices = data.X.index.to_numpy()
    split = Split(row_indices, row_indices[:10], seed=0, ratio=6.0, padding_row_count=15)
    fold = prepare_fold(data, split, None, None, get_part("method", "ros"), {}, 0)
    assert (fold.train.y == 0).sum() == 270
    assert (fold.train.y == 1).sum() == 45
