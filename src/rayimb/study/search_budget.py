"""How much of a large table a search uses. The final test and the exported model always use all rows."""

import math
from dataclasses import replace

import numpy as np

from rayimb.config.search_space import SAMPLING_STRATEGY
from rayimb.config.settings import TuneSettings
from rayimb.splitters.base import Split
from rayimb.study.run_data import RunData
from rayimb.study.splits import SplitSet

_MAX_TRAINING_ROWS = 8_000
_MAX_TEST_ROWS = 20_000
# A subsample is larger if it would otherwise have fewer rows of the smallest class.
_MIN_MINORITY_ROWS = 500
# With this many minority rows in the table, three folds rank the trials precisely enough.
_LARGE_MINORITY_COUNT = 1_500
_LARGE_TABLE_FOLD_COUNT = 3


def resolve_fold_count(data: RunData, settings: TuneSettings) -> int:
    """Return the setting `folds`, whose default is lower for a table with many minority rows."""
    is_default = "folds" not in settings.model_fields_set and not settings.ratios and settings.holdout
    is_large = np.bincount(data.main_dataset.y).min() >= _LARGE_MINORITY_COUNT
    return _LARGE_TABLE_FOLD_COUNT if is_default and is_large else settings.folds


def subsample_folds(data: RunData, settings: TuneSettings, folds: SplitSet) -> SplitSet:
    """Return the search `folds` with a stratified sample of each large training set and test set."""
    # Class counts refer to all rows, and a run of format 1 keeps its folds.
    has_counts = SAMPLING_STRATEGY in settings.space or any(
        isinstance(settings.get_method_params(name)[SAMPLING_STRATEGY], dict) for name in settings.methods
    )
    if (
        settings.search_all_rows
        or settings.holdout is False
        or settings.top_up
        or has_counts
        or data.split_rule is None
    ):
        return folds
    splits = [_subsample_split(split, data.dataset.y) for split in folds.splits]
    if all(len(new.train) == len(old.train) for new, old in zip(splits, folds.splits, strict=True)):
        return folds
    row_count = max(len(split.train) for split in splits)
    note = f"Each trial trains on a sample of up to {row_count:,} rows. The final test uses all rows."
    return replace(folds, splits=splits, notes=[*folds.notes, note], is_subsampled=True)


def _subsample_split(split: Split, y: np.ndarray) -> Split:
    rng = np.random.default_rng(split.seed)
    return replace(
        split,
        train=_sample_rows(split.train, y, _MAX_TRAINING_ROWS, rng),
        test=_sample_rows(split.test, y, _MAX_TEST_ROWS, rng),
    )


def _sample_rows(indices: np.ndarray, y: np.ndarray, row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return about `row_count` of `indices`, in their order and with their class rates."""
    labels = y[indices]
    classes, class_counts = np.unique(labels, return_counts=True)
    fraction = min(max(row_count / len(indices), _MIN_MINORITY_ROWS / class_counts.min()), 1)
    positions = [
        rng.permutation(np.flatnonzero(labels == label))[: math.ceil(fraction * count)]
        for label, count in zip(classes, class_counts, strict=True)
    ]
    return indices[np.sort(np.concatenate(positions))]
