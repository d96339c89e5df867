"""The rows of a run, with the rule that keeps dependent rows on one side of every split."""

from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import numpy as np

from rayimb.config.settings import Settings, redact_credentials
from rayimb.config.split_rule import SplitRule
from rayimb.dataset import Dataset
from rayimb.dataset_loading import concat_datasets, load_test_dataset
from rayimb.io.sources import resolve_local_path
from rayimb.leakage import SplitKeys, apply_split_rule, compute_split_keys, detect_split_rule
from rayimb.splitters.base import SplitInput
from rayimb.storage.manifest import RunManifest


@dataclass(frozen=True, eq=False)
class RunData:
    """The tables of a run.

    Attributes
    ----------
    main_dataset, test_dataset : Dataset
        The table and the setting `test_data`, as loaded. `test_dataset` is None without that setting.
    dataset : Dataset
        The rows of both, in that order. The columns of `split_rule` are not features in it.
    split_rule : SplitRule or None
        None for a run of format 1, whose splits must stay as they were.
    keys : SplitKeys
        The groups and the timestamps of the labeled rows of `dataset`.
    """

    main_dataset: Dataset
    test_dataset: Dataset | None
    dataset: Dataset
    split_rule: SplitRule | None
    keys: SplitKeys

    @property
    def main_row_indices(self) -> np.ndarray:
        """The labeled rows of `dataset` that are not the user's test rows."""
        return np.arange(len(self.main_dataset.y))

    @property
    def streams_test_rows(self) -> bool:
        """Whether `dataset` is the sample of a large table, from which the final test rows are streamed."""
        return self.main_dataset.population is not None and self.test_dataset is None

    @property
    def has_detected_rule(self) -> bool:
        """Whether part of `split_rule` was detected and not configured."""
        return self.split_rule is not None and bool(self.split_rule.reasons)

    def create_split_input(self, row_indices: np.ndarray) -> SplitInput:
        """Return the input of a splitter for the labeled rows at `row_indices`."""
        dataset = self.dataset
        is_whole_table = np.array_equal(row_indices, np.arange(len(dataset.y)))
        return SplitInput(
            y=dataset.y[row_indices],
            groups=None if self.keys.groups is None else self.keys.groups[row_indices],
            X=dataset.X if is_whole_table else dataset.X.iloc[row_indices],
            timestamps=None if self.keys.timestamps is None else self.keys.timestamps[row_indices],
        )

    def get_source_row_indices(self, test_indices: np.ndarray) -> np.ndarray:
        """Convert indices of labeled test rows to row positions in their file. -1 stays a synthetic row."""
        return np.where(test_indices < 0, -1, self.dataset.labeled_source_indices[test_indices])


def create_run_data(
    main_dataset: Dataset, test_source: Any, settings: Settings, manifest: RunManifest | None = None
) -> RunData:
    """Load `test_source` and detect the split rule. A resumed run takes the rule from its `manifest`."""
    options = settings.read_options
    main_dataset.validate_classes()
    test_dataset = None if test_source is None else load_test_dataset(test_source, main_dataset, options)
    dataset = main_dataset if test_dataset is None else concat_datasets(main_dataset, test_dataset)
    if manifest is not None:
        rule = manifest.split_rule
    else:
        # The setting `cv` defines the splits, so nothing is detected for it.
        rule = detect_split_rule(
            dataset, options.model_copy(update={"random_split": True}) if settings.cv else options
        )
    if rule is None:
        return RunData(main_dataset, test_dataset, dataset, None, SplitKeys(dataset.groups, None))
    dataset = apply_split_rule(dataset, rule)
    dataset.validate_classes()
    labeled_rows = dataset.frame.iloc[dataset.labeled_row_indices]
    return RunData(
        main_dataset, test_dataset, dataset, rule, compute_split_keys(labeled_rows, list(dataset.X), rule)
    )


def describe_source(data: Any) -> str | None:
    """Return the location of `data` without credentials, or None for a table in memory."""
    if not isinstance(data, str | PathLike):
        return None
    location = fspath(data)
    return (
        redact_credentials(location) if "://" in location else str(resolve_local_path(location) or location)
    )
