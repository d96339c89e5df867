import numpy as np
import pandas as pd
import pytest

from rayimb.errors import InputError
from rayimb.schema.frame_conversion import conform_to_schema


@pytest.mark.parametrize("kind", ["numeric", "categorical", "datetime"])
@pytest.mark.parametrize("values", [[], [np.nan], [None], [" "]])
def test_conform_to_schema_accepts_empty_or_all_missing_column(kind, values):
    conformed = conform_to_schema(pd.DataFrame({"x": values}), {"x": kind})
    assert conformed["x"].isna().tolist() == [True] * len(values)


def test_conform_to_schema_merges_representations_of_one_category():
    conformed = conform_to_schema(pd.DataFrame({"x": [2, 2.0, "2", "2.0"]}), {"x": "categorical"})
    assert set(conformed["x"]) == {"2"}


@pytest.mark.parametrize(
    ("columns", "message"), [({"payd": [1]}, "Did you mean 'payd'"), ({"paid": ["a lot"]}, "a lot")]
)
def test_conform_to_schema_rejects_missing_column_and_non_numeric_value(columns, message):
    with pytest.raises(InputError, match=message):
        conform_to_schema(pd.DataFrame(columns), {"paid": "numeric"})
