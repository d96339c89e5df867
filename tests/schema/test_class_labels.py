import pytest

from rayimb.schema.class_labels import find_minority_class


@pytest.mark.parametrize(
    ("counts", "prefer_last", "expected"),
    [
        ([9, 2, 5], False, 1),
        ([9, 2, 5], True, 1),
        ([0, 9, 2, 0], False, 2),
        ([0, 9, 2, 0], True, 2),
        ([3, 9, 3], False, 0),
        ([3, 9, 3], True, 2),
    ],
)
def test_find_minority_class_skips_empty_classes_and_breaks_ties(counts, prefer_last, expected):
    assert find_minority_class(counts, prefer_last=prefer_last) == expected
