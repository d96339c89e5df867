import numpy as np
import pandas as pd
import pytest

from rayimb.errors import InputError
from rayimb.schema.column_kinds import infer_column_kinds

COLUMN_CASES = {
    "row numbers": (lambda rng: np.arange(200), "identifier"),
    "shuffled serial numbers": (lambda rng: rng.permutation(3000)[:2000] + 5000, "identifier"),
    "account numbers": (lambda rng: rng.integers(10**11, 10**12, 200), "identifier"),
    "customer codes": (lambda rng: [f"C-{index}" for index in range(200)], "identifier"),
    "free text": (lambda rng: [f"the patient came back on day {day}" for day in range(50)], "text"),
    "survey weights": (lambda rng: rng.lognormal(12, 0.6, 300).astype(int), "numeric"),
    "air pressure": (lambda rng: 100_000 + rng.permutation(4000)[:40], "numeric"),
    "revenue": (lambda rng: rng.integers(10**7, 10**8, 200), "numeric"),
    "Unix time": (lambda rng: rng.integers(16 * 10**8, 17 * 10**8, 200), "numeric"),
    "fractions": (lambda rng: rng.random(200), "numeric"),
    "20 distinct ages": (lambda rng: np.arange(20, 40), "numeric"),
    "5,000 categories": (lambda rng: [f"L{index % 5_000}" for index in range(30_000)], "categorical"),
    "codes seen once or twice": (lambda rng: [f"L{index % 200}" for index in range(300)], "identifier"),
    "names seen three times": (lambda rng: [f"Ann Lee{index}" for index in range(50)] * 3, "identifier"),
    "emails seen eight times": (
        lambda rng: [f"p{index}@example.org" for index in range(50)] * 8,
        "identifier",
    ),
    "three emails": (lambda rng: ["a@example.org", "b@example.org", "c@example.org", None], "identifier"),
    "frequent emails": (lambda rng: ["a@example.org", "b@example.org"] * 50, "categorical"),
    "repeated free text": (lambda rng: [f"came back on day {day}" for day in range(50)] * 2, "text"),
    "codes among unknowns": (lambda rng: ["unknown"] * 900 + [f"C{index}" for index in range(30)], "pooled"),
    "one email among unknowns": (lambda rng: ["unknown"] * 90 + ["a@example.org"], "pooled"),
    "a few infrequent levels": (lambda rng: ["a", "b"] * 200 + list("cdefghijklmnopq"), "categorical"),
    "repeated serial numbers": (lambda rng: np.r_[np.arange(250), np.arange(50)], "identifier"),
    "repeated national ids": (lambda rng: rng.integers(10**6, 10**9, 200).repeat(3), "identifier"),
    "repeated 8-digit accounts": (lambda rng: rng.integers(10**7, 10**8, 100).repeat(2), "identifier"),
    "phone numbers or 0": (lambda rng: np.r_[rng.integers(3 * 10**9, 10**10, 50), [0] * 200], "identifier"),
    "ids with a birth date": (lambda rng: 198_001_010_000 + rng.permutation(9999)[:50], "identifier"),
    "repeated YYYYMMDD": (lambda rng: (20_240_101 + np.arange(28)).repeat(2), "numeric"),
    "repeated Unix time": (lambda rng: (17 * 10**8 + np.arange(200)).repeat(2), "numeric"),
    "repeated survey weights": (lambda rng: rng.lognormal(12, 0.6, 300).astype(int).repeat(3), "numeric"),
    "days of the year": (lambda rng: rng.integers(1, 366, 700), "numeric"),
    "long categories": (lambda rng: ["I agree with it fully", "I do not agree at all"] * 20, "categorical"),
    "booleans": (lambda rng: [True, False], "categorical"),
    "dates": (lambda rng: pd.date_range("2024-01-01", periods=200), "datetime"),
    "one value": (lambda rng: ["a"] * 5, "constant"),
    "one value and a missing value": (lambda rng: [1.0, np.nan], "numeric"),
    "all missing": (lambda rng: [None] * 5, "empty"),
}


@pytest.mark.parametrize(("make_column", "expected_kind"), COLUMN_CASES.values(), ids=COLUMN_CASES)
def test_infer_column_kinds_uses_values_and_ignores_names(make_column, expected_kind):
    column = make_column(np.random.default_rng(0))
    kinds = infer_column_kinds(pd.DataFrame({"id": column, "date": column}))
    assert kinds == {"id": expected_kind, "date": expected_kind}


def test_infer_column_kinds_applies_overrides():
    frame = pd.DataFrame({"a": np.arange(100), "b": np.arange(100) % 3})
    assert infer_column_kinds(frame, numeric=["a"], categorical=["b"]) == {"a": "numeric", "b": "categorical"}


@pytest.mark.parametrize(
    ("values", "overrides", "message"),
    [
        ([[1], [2]], {}, "contains a list"),
        ([1.0, np.inf], {}, "infinity"),
        (["a", "b"], {"numeric": ["x"]}, "cannot be numeric"),
        ([1, 2], {"numeric": ["x"], "categorical": ["x"]}, "both"),
        ([1, 2], {"categorical": ["z"]}, "no column 'z'"),
    ],
)
def test_infer_column_kinds_rejects_invalid_values_and_overrides(values, overrides, message):
    with pytest.raises(InputError, match=message):
        infer_column_kinds(pd.DataFrame({"x": values}), **overrides)
