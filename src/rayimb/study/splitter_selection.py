"""Choose the splitters of a run from its settings and its split rule."""

import numpy as np

from rayimb.config.settings import HOLDOUT_FRACTION, CompareSettings, Settings, TuneSettings
from rayimb.errors import InputError, format_option
from rayimb.splitters.base import Splitter
from rayimb.splitters.fixed_test import FixedTestSplitter
from rayimb.splitters.holdout import HoldoutSplitter, LastFoldSplitter
from rayimb.splitters.stratified import StratifiedSplitter
from rayimb.splitters.temporal import TemporalHoldoutSplitter, TemporalSplitter
from rayimb.study.run_data import RunData
from rayimb.study.split_generation import wrap_split_errors

_MIN_HOLDOUT_MINORITY_COUNT = 100


def prepare_custom_splitter(data: RunData, settings: Settings, splitter: Splitter | None) -> Splitter | None:
    """Validate the setting `cv`, and detect whether its splits follow the row order."""
    if splitter is None:
        return None
    dataset = data.main_dataset
    if settings.protocol == "paper" and splitter.has_fixed_indices:
        raise InputError(
            f"{format_option('protocol', 'paper')} splits the resampled rows, which the fixed indices of "
            f"{format_option('cv')} do not cover. Use a splitter that computes its indices."
        )
    has_excluded_rows = len(dataset.y) < len(dataset.frame) or dataset.source_row_indices is not None
    if splitter.has_fixed_indices and has_excluded_rows:
        raise InputError(
            f"{format_option('cv')} has fixed row indices, but synthetic rows and rows without a value in "
            f"{dataset.target!r} are excluded, which shifts them. Remove those rows first."
        )
    with wrap_split_errors(splitter, len(dataset.y)):
        return splitter.detect_forward_chaining(data.create_split_input(data.main_row_indices), settings.seed)


def resolve_holdout(data: RunData, settings: TuneSettings, minority_class: int) -> bool | None:
    """Return the setting `holdout` with its default applied, or None if another setting defines the test."""
    if settings.outer_folds or settings.cv or settings.test_data:
        return settings.holdout
    if data.keys.timestamps is not None:
        if settings.holdout is False:
            raise InputError(
                "The rows are split by time, so a fold cannot test a choice made on later folds. "
                f"Omit holdout=False, or use {format_option('outer_folds')}."
            )
        return True
    if settings.holdout is not None:
        return settings.holdout
    class_counts = np.bincount(data.dataset.y)
    minority_count = (
        class_counts.max() / settings.ratios[0] if settings.ratios else class_counts[minority_class]
    )
    return bool(minority_count * HOLDOUT_FRACTION >= _MIN_HOLDOUT_MINORITY_COUNT)


def select_final_splitter(data: RunData, settings: Settings, custom_splitter: Splitter | None) -> Splitter:
    """Return the splitter of the scores that a run reports. `custom_splitter` is the setting `cv`."""
    _validate_split_rule(data, settings)
    if data.test_dataset is not None:
        return FixedTestSplitter(len(data.main_row_indices))
    if isinstance(settings, TuneSettings):
        if custom_splitter is not None:
            return LastFoldSplitter(custom_splitter)
        if settings.outer_folds:
            return _create_fold_splitter(data, settings.outer_folds)
        if settings.holdout is False:
            return _create_fold_splitter(data, settings.folds)
        return _create_holdout_splitter(data, (1 - HOLDOUT_FRACTION, HOLDOUT_FRACTION))
    if custom_splitter is not None:
        return custom_splitter
    assert isinstance(settings, CompareSettings)
    if settings.split:
        return _create_holdout_splitter(data, settings.split)
    return _create_fold_splitter(data, settings.folds)


def select_search_splitter(data: RunData, settings: Settings, custom_splitter: Splitter | None) -> Splitter:
    """Return the splitter of the folds that score trials."""
    if custom_splitter is None or (custom_splitter.has_fixed_indices and data.keys.timestamps is not None):
        return _create_fold_splitter(data, settings.folds)
    return custom_splitter.make_search_splitter(settings.folds)


def _create_fold_splitter(data: RunData, fold_count: int) -> Splitter:
    if data.keys.timestamps is not None:
        return TemporalSplitter(fold_count)
    return StratifiedSplitter(fold_count, fast_grouping=data.has_detected_rule)


def _create_holdout_splitter(data: RunData, fractions: tuple[float, ...]) -> Splitter:
    if data.keys.timestamps is not None:
        return TemporalHoldoutSplitter(fractions)
    return HoldoutSplitter(fractions, fast_grouping=data.has_detected_rule)


def _validate_split_rule(data: RunData, settings: Settings) -> None:
    groups = data.dataset.groups
    if settings.group and groups is not None and len(np.unique(groups)) == len(groups):
        raise InputError(
            f"Every row has a distinct value of {data.dataset.group!r}, so {format_option('group')} would "
            "keep no rows together. Name a column that repeats, such as the patient, or omit it."
        )
    if settings.protocol == "paper" and data.split_rule and data.split_rule.time_column:
        raise InputError(
            f"The rows are split by {data.split_rule.time_column!r}, but "
            f"{format_option('protocol', 'paper')} splits synthetic rows, which have no time. Use "
            f"{format_option('random_split', True)} without {format_option('time_column')}, "
            "or omit the protocol."
        )
