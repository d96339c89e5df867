import numpy as np
import pandas as pd
import pytest

from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError


def count_classes(labels, **options):
    return load_dataset(pd.DataFrame({"y": labels}), ReadOptions(target="y", **options)).class_counts


def test_normalize_labels_rejects_short_case_variants_unless_categorical():
    with pytest.raises(InputError, match="both 'A' and 'a'"):
        count_classes(["A", "A", "a", "B"])
    assert count_classes(["A", "A", "a"], categorical=("y",)) == {"A": 2, "a": 1}


@pytest.mark.parametrize(
    ("labels", "expected_counts"),
    [
        (["yes", "yes", " YES", "NA", "None", np.nan], {"None": 1, "yes": 3}),
        (pd.Categorical(["Yes", "Yes", "yes", "no"]), {"Yes": 3, "no": 1}),
        (["1", "1.0", "0", "?"], {"0": 1, "1": 2}),
        (["EU", "NA", "NA"], {"EU": 1, "NA": 2}),
    ],
)
def test_normalize_labels_merges_variants_and_excludes_missing_markers(labels, expected_counts):
    assert count_classes(labels) == expected_counts
