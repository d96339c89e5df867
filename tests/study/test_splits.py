import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from rayimb.config.settings import CompareSettings, TuneSettings
from rayimb.errors import InputError
from tests.examples import make_clinic_frame
from tests.study.plans import make_plan


def make_dated_frame():
    """Return shuffled rows in which each date occurs four times."""
    days = np.random.default_rng(5).permutation(400) // 4
    return make_clinic_frame().assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))


def make_site_frame(minority_site_count):
    """Return 20 sites of 20 rows, of which the first `minority_site_count` hold all minority rows."""
    sites = np.arange(400) // 20
    return make_clinic_frame().assign(
        site=sites, outcome=np.where(sites < minority_site_count, "ill", "well")
    )


def list_splits(plan):
    return [*plan.final.splits, *(split for folds in plan.search.folds for split in folds.splits)]


@pytest.mark.parametrize("values", [{}, {"outer_folds": 2}, {"group": "patient"}])
def test_time_column_orders_every_split_and_is_no_feature(values):
    frame = make_dated_frame()
    plan = make_plan(TuneSettings, frame, time_column="day", folds=3, **values)
    assert "day" not in plan.data.dataset.X
    assert frame["day"][plan.final.splits[-1].test].max() >= frame["day"].quantile(0.95)
    for split in list_splits(plan):
        assert frame["day"][split.train].max() < frame["day"][split.test].min()
        if "group" in values:
            assert not set(frame["patient"][split.train]) & set(frame["patient"][split.test])


def test_time_column_does_not_repeat_identical_folds():
    plan = make_plan(CompareSettings, make_dated_frame(), time_column="day", repeats=3)
    assert len(plan.final.splits) == 5
    assert "not repeated" in plan.final.notes[0]


def test_time_column_rejects_a_cv_that_trains_on_the_future():
    with pytest.raises(InputError, match="cv"):
        make_plan(CompareSettings, make_dated_frame(), time_column="day", cv=KFold(3))


def test_random_split_overrides_the_grouping_of_duplicates():
    frame = pd.concat([make_clinic_frame().drop(columns=["visit", "patient"])] * 3, ignore_index=True)
    for split in make_plan(CompareSettings, frame).final.splits:
        assert not set(split.train % 400) & set(split.test % 400)
    split = make_plan(CompareSettings, frame, random_split=True).final.splits[0]
    assert set(split.train % 400) & set(split.test % 400)


def test_fold_count_is_reduced_until_every_test_fold_has_the_minority_class():
    plan = make_plan(CompareSettings, make_site_frame(3), group="site")
    assert [set(plan.data.dataset.y[split.test]) for split in plan.final.splits] == [{0, 1}] * 3
    assert "folds is reduced to 3" in plan.final.notes[0]


def test_search_folds_are_validated_against_the_training_rows():
    plan = make_plan(TuneSettings, make_clinic_frame(minority_count=5), holdout=True)
    assert [set(plan.data.dataset.y[split.test]) for split in plan.search.folds[0].splits] == [{0, 1}] * 4


def test_cv_with_a_test_fold_without_the_minority_class_is_rejected():
    frame = make_clinic_frame().assign(outcome=["ill", "well"] * 80 + ["well"] * 240)
    with pytest.raises(InputError, match="test set of fold 2 would have no rows of class 'ill'"):
        make_plan(CompareSettings, frame, cv=KFold(5))


@pytest.mark.parametrize(("positive", "expected_counts"), [(None, [200, 22]), ("ill", [22, 200])])
def test_ratios_subsample_the_positive_class_of_a_tie(positive, expected_counts):
    plan = make_plan(CompareSettings, make_clinic_frame(minority_count=200), ratios=9, positive=positive)
    test_rows = np.concatenate([split.test for split in plan.final.splits])
    assert np.bincount(plan.data.dataset.y[test_rows]).tolist() == expected_counts
    assert plan.objective.positive_class == np.argmin(expected_counts)


def test_nested_search_ends_with_a_search_on_all_rows():
    search = make_plan(TuneSettings, outer_folds=3).search
    assert len(search.folds) == search.settings.search_count == 4
    assert sorted(np.concatenate([split.test for split in search.folds[-1].splits])) == list(range(400))


def test_test_data_is_the_only_test_set_and_reaches_no_search_fold():
    plan = make_plan(TuneSettings, test_frame=make_clinic_frame(100, 20, seed=1), drop="patient")
    (split,) = plan.final.splits
    assert (split.train.tolist(), split.test.tolist()) == (list(range(400)), list(range(400, 500)))
    assert max(fold.test.max() for fold in plan.search.folds[0].splits) == 399


def test_training_rows_that_overlap_test_data_are_removed():
    frame = make_clinic_frame().drop(columns=["visit", "patient"])
    plan = make_plan(CompareSettings, frame, test_frame=frame[:100])
    assert plan.final.splits[0].train.tolist() == list(range(100, 400))
    assert "overlap the test data are not used: 100" in plan.final.notes[0]


def test_test_data_that_precedes_most_training_rows_is_rejected():
    frame = make_dated_frame().sort_values("day")
    with pytest.raises(InputError, match=r"100% of the training rows overlap test_data .*'day'"):
        make_plan(CompareSettings, frame[100:], test_frame=frame[:100], time_column="day")
