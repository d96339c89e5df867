"""Conversion of scikit-learn's `X` and `y` inputs to a typed DataFrame and class indices, and back."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from imblearn.utils import check_target_type
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from rayimb.config.limits import check_limit
from rayimb.config.split_rule import SplitRule
from rayimb.errors import InputError, format_suggestion
from rayimb.io.arrow_reader import convert_arrow_table
from rayimb.leakage import SplitKeys, compute_split_keys
from rayimb.methods.training_data import TrainingData
from rayimb.preprocessing.placeholder_columns import concat_real_and_synthetic
from rayimb.schema.column_kinds import ColumnKind, infer_column_kinds
from rayimb.schema.synthetic_marker import SyntheticRows, find_synthetic_rows

_SEED_UPPER_BOUND = 2**31


def is_polars_object(value: Any) -> bool:
    """Return whether `value` is a Polars DataFrame or Series, without importing Polars."""
    return type(value).__module__.startswith("polars.") and hasattr(value, "to_arrow")


def convert_to_polars(frame: pd.DataFrame, schema: Any) -> Any:
    """Convert `frame` to a Polars DataFrame with `schema`. Identifiers that do not fit keep a wider type."""
    polars = import_module("polars")
    columns = []
    for column in polars.from_pandas(frame):
        with suppress(polars.exceptions.InvalidOperationError):
            column = column.cast(schema[column.name])
        columns.append(column)
    return polars.DataFrame(columns)


def convert_to_frame(X: Any) -> pd.DataFrame:
    """Convert `X` to a DataFrame without changing its values or dtypes. A DataFrame is returned as is."""
    if isinstance(X, pd.DataFrame):
        _check_size(*X.shape)
        return X
    if is_polars_object(X):
        return convert_arrow_table(X.to_arrow())
    if isinstance(X, list) and np.asarray(X[:1]).dtype.kind in "UO":
        X = np.array(X, dtype=object)
    X = check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
    _check_size(*X.shape)
    dtype = object if X.dtype.kind in "OU" else None
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, dtype=dtype)


def infer_input_kinds(
    frame: pd.DataFrame, class_indices: np.ndarray, categorical_features: Any
) -> dict[Hashable, ColumnKind]:
    """Infer the kind of every column of `frame` from the rows that `balance` did not mark as synthetic."""
    categorical_names = resolve_categorical_features(frame, categorical_features)
    synthetic_rows = find_synthetic_rows(
        {name: column for name, column in frame.items() if isinstance(name, str)},
        lambda: class_indices,
        describe_fix=lambda _: "Remove the marked rows from X and y, or name it in categorical_features.",
        excluded_names=categorical_names,
    )
    if synthetic_rows is None:
        return infer_column_kinds(frame, categorical=categorical_names)
    kinds = infer_column_kinds(frame[~synthetic_rows.mask], categorical=categorical_names)
    return kinds | dict.fromkeys(synthetic_rows.marker_names, "marker")


def resolve_categorical_features(frame: pd.DataFrame, categorical_features: Any) -> list[Hashable]:
    """Return the column names of `frame` that `categorical_features` selects by name, index or mask."""
    if categorical_features is None:
        return []
    if isinstance(categorical_features, str) and categorical_features == "auto":
        return []
    is_scalar = isinstance(categorical_features, str | Integral)
    selectors: list[Any] = [categorical_features] if is_scalar else list(categorical_features)
    is_boolean = all(isinstance(selector, bool | np.bool_) for selector in selectors)
    if is_boolean and len(selectors) == frame.shape[1]:
        return list(frame.columns[selectors])
    return [_resolve_column_name(frame, selector) for selector in selectors]


def encode_target(y: Any, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes of `y`, which must have `row_count` labels, and every row's class index."""
    if y is None:
        raise InputError("A sampler requires y to be passed, but the target y is None.")
    labels = np.asarray(y)
    if labels.shape[:1] != (row_count,):
        raise InputError(
            f"X has {row_count:,} rows but y has the shape {labels.shape}. Pass one label for each row."
        )
    if missing_count := int(pd.isna(labels).sum()):
        raise InputError(f"y has {missing_count:,} missing labels (NaN). Drop those rows.")
    if labels.dtype == object and labels.size == row_count:
        labels = pd.Series(labels.ravel()).infer_objects().to_numpy()
        if pd.api.types.infer_dtype(labels).startswith("mixed"):
            raise InputError("y mixes strings with other labels. Convert them all to strings or to numbers.")
    check_classification_targets(labels)
    classes, class_indices = np.unique(check_target_type(labels), return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}. Balancing needs more than 1 class.")
    check_limit("classes", len(classes), "Pass class labels as y.")
    return classes, class_indices


def encode_real_rows(
    X: pd.DataFrame,
    y: np.ndarray,
    labels: list[Any],
    seed: int,
    kinds: Mapping[Any, ColumnKind],
    synthetic_rows: SyntheticRows | None,
    constraints: Sequence[str],
) -> TrainingData:
    """Encode the rows of `X` that are not among `synthetic_rows`."""
    if synthetic_rows is None:
        return TrainingData.from_frame(X, y, classes=labels, seed=seed, kinds=kinds, constraints=constraints)
    is_real = ~synthetic_rows.mask
    real_counts = np.bincount(y[is_real], minlength=len(labels))
    if not real_counts.all():
        raise InputError(
            f"Column {synthetic_rows.marker_names[-1]!r} marks every row of class "
            f"{labels[real_counts.argmin()]!r} as synthetic. Pass real rows of every class."
        )
    data = TrainingData.from_frame(
        X[is_real], y[is_real], classes=labels, seed=seed, kinds=kinds, constraints=constraints
    )
    # New identifiers must also avoid those of the earlier synthetic rows.
    return replace(data, codec=data.codec.refit_placeholders(X, kinds))


def encode_split_keys(groups: Any, timestamps: Any) -> SplitKeys:
    """Convert the array-likes `groups` and `timestamps`, each of which may be None, to codes and ranks."""
    try:
        columns = {
            name: pd.Series(values).reset_index(drop=True)
            for name, values in (("groups", groups), ("timestamps", timestamps))
            if values is not None
        }
    except ValueError, TypeError:
        raise InputError(
            "groups and timestamps must be one-dimensional. Pass one value for each row."
        ) from None
    if "timestamps" in columns and columns["timestamps"].infer_objects().dtype.kind not in "iufMm":
        raise InputError("timestamps must be numbers or datetimes. Convert them with pandas.to_datetime.")
    frame = pd.DataFrame(columns)
    if any(len(column) != len(frame) for column in columns.values()):
        raise InputError("groups and timestamps have different lengths. Pass one value for each row.")
    rule = SplitRule(
        group_columns=() if groups is None else ("groups",),
        time_column=None if timestamps is None else "timestamps",
    )
    return compute_split_keys(frame, [], rule)


def check_key_lengths(keys: SplitKeys, row_count: int) -> None:
    """Raise an `InputError` unless the groups and the timestamps in `keys` have `row_count` values."""
    for name, values in (("groups", keys.groups), ("timestamps", keys.timestamps)):
        if values is not None and len(values) != row_count:
            raise InputError(
                f"X has {row_count:,} rows but {name} has {len(values):,}. Pass one for each row."
            )


def describe_hidden_values(kinds: Mapping[Any, ColumnKind]) -> list[str]:
    """Return a note for each column of `kinds` whose values are not all learned."""
    return [
        f"Column {name!r} is excluded from training ({kind})."
        for name, kind in kinds.items()
        if kind in ("identifier", "text")
    ] + [
        f"In column {name!r}, values that single out a few rows are used as one category."
        for name, kind in kinds.items()
        if kind == "pooled"
    ]


def append_synthetic_features(X: Any, real: pd.DataFrame, synthetic: pd.DataFrame) -> Any:
    """Append `synthetic` to `real`, the DataFrame form of `X`, and convert to the container type of `X`."""
    combined = concat_real_and_synthetic(real, synthetic)
    if isinstance(X, pd.DataFrame):
        return combined
    if is_polars_object(X):
        return convert_to_polars(combined, X.schema)
    if sparse.issparse(X):
        return type(X)(combined.to_numpy())
    return combined.to_numpy().tolist() if isinstance(X, list) else combined.to_numpy()


def append_synthetic_labels(y: Any, real_indices: np.ndarray, synthetic_indices: np.ndarray) -> Any:
    """Append to `y`, whose class indices are `real_indices`, the labels of the classes `synthetic_indices`.

    The labels are copied from `y`, which preserves its container type, dtype and name.
    """
    _, first_row_by_class = np.unique(real_indices, return_index=True)
    row_indices = np.concatenate([np.arange(len(real_indices)), first_row_by_class[synthetic_indices]])
    if isinstance(y, pd.Series | pd.DataFrame):
        return y.take(row_indices).reset_index(drop=True)
    if is_polars_object(y):
        return y[row_indices]
    labels = np.asarray(y)[row_indices]
    if labels.size == len(row_indices):
        labels = labels.ravel()
    return labels.tolist() if isinstance(y, list) else labels


def resolve_seed(random_state: Any) -> int:
    """Return the integer `random_state`, or draw a seed from it."""
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(_SEED_UPPER_BOUND))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEED_UPPER_BOUND))
    raise InputError(f"random_state cannot be {random_state!r}. Pass a non-negative integer or None.")


def _check_size(row_count: int, column_count: int) -> None:
    hint = "Pass a subset of X."
    check_limit("rows", row_count, hint)
    check_limit("columns", column_count, hint)
    check_limit("elements", row_count * column_count, hint)


def _resolve_column_name(frame: pd.DataFrame, selector: Any) -> Hashable:
    if selector in frame.columns:
        return selector
    column_count = frame.shape[1]
    if isinstance(selector, Integral) and -column_count <= int(selector) < column_count:
        return frame.columns[int(selector)]
    raise InputError(
        f"categorical_features contains {selector!r}, which is not a column of X. "
        f"{format_suggestion(selector, frame)}"
    )
