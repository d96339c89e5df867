import numpy as np
import pandas as pd
import pytest

from rayimb.errors import InputError
from rayimb.evaluation.resampling import validate_resample_result
from rayimb.methods.base import ResampleResult
from rayimb.methods.training_data import TrainingData

VALID_ROWS = np.array([[0.5, 1.0]])


@pytest.fixture(scope="module")
def data():
    X = pd.DataFrame({"dose": [0.1, 0.2, 0.3, 0.4], "ward": ["a", "b", "a", "b"]})
    kinds = {"dose": "numeric", "ward": "categorical"}
    return TrainingData.from_frame(X, np.array([0, 0, 0, 1]), classes=["no", "yes"], seed=0, kinds=kinds)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((VALID_ROWS, [1]), "returned a tuple"),
        (ResampleResult([[0.5, "a"]], [1]), "matrix is not numeric"),
        (ResampleResult(np.zeros((1, 3)), [1]), r"shape \(1, 3\)"),
        (ResampleResult(np.zeros(2), [1]), r"shape \(2,\)"),
        (ResampleResult([[0.5, 2]], [1]), "category code 2 in the column 'ward'"),
        (ResampleResult(VALID_ROWS, [1, 1]), "1 rows, but ResampleResult.y has 2"),
        (ResampleResult(VALID_ROWS, ["yes"]), "integer indices into data.classes"),
        (ResampleResult(VALID_ROWS, [2]), "y contains 2"),
        (ResampleResult(VALID_ROWS, [-1]), "y contains -1"),
        (ResampleResult(VALID_ROWS, [1], retained_indices=[4]), "retained_indices contains 4"),
        (ResampleResult(VALID_ROWS, [1], retained_indices=np.ones(4, dtype=bool)), "dtype bool"),
        (ResampleResult(VALID_ROWS, [1], retained_indices=[0, 0]), "duplicates"),
        (ResampleResult([], [], retained_indices=[]), "no retained and no synthetic rows"),
    ],
)
def test_validate_resample_result_rejects_invalid_field(data, result, message):
    with pytest.raises(InputError, match=message):
        validate_resample_result(result, data)


def test_validate_resample_result_converts_lists_to_arrays(data):
    result = validate_resample_result(ResampleResult([], [], "A note.", [0, 3]), data)
    assert result.matrix.shape == (0, 2)
    assert result.y.dtype == result.retained_indices.dtype == np.int64
    assert result.notes == ("A note.",)
