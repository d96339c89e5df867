import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

from rayimb.config.settings import CompareSettings, TuneSettings
from rayimb.errors import InputError, use_cli_option_names
from tests.examples import make_clinic_frame
from tests.study.plans import make_plan

FIXED_SPLITTER = PredefinedSplit(np.arange(400) % 5)


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"group": "patient"},
        {"outer_folds": 3, "group": "patient"},
        {"cv": GroupKFold(5), "group": "patient"},
        {"cv": FIXED_SPLITTER},
    ],
)
def test_search_folds_exclude_the_final_test_rows(values):
    plan = make_plan(TuneSettings, holdout="outer_folds" not in values or None, **values)
    y = plan.data.dataset.y
    units = np.arange(400) if plan.data.dataset.groups is None else plan.data.dataset.groups
    for outer, folds in zip(plan.final.splits, plan.search.folds, strict=False):
        assert len(outer.test) == pytest.approx(400 / values.get("outer_folds", 5), rel=0.15)
        if "cv" not in values:
            assert y[outer.test].mean() == pytest.approx(y.mean(), abs=0.04)
        assert sorted(np.concatenate([split.test for split in folds.splits])) == sorted(outer.train)
        for split in folds.splits:
            assert not set(units[np.r_[split.train, split.test]]) & set(units[outer.test])
            assert not set(units[split.train]) & set(units[split.test])


@pytest.mark.parametrize(("minority_count", "has_holdout"), [(499, False), (500, True)])
def test_search_has_a_holdout_only_with_enough_minority_rows(minority_count, has_holdout):
    plan = make_plan(TuneSettings, make_clinic_frame(2000, minority_count), drop="patient", repeats=2)
    assert plan.settings.holdout is has_holdout
    assert sum(len(split.test) for split in plan.final.splits) == (400 if has_holdout else 2000)
    assert has_holdout or plan.final.splits == plan.search.folds[0].splits[:5]


@pytest.mark.parametrize(
    ("minority_count", "values", "fold_count", "training_count"),
    [
        (3000, {}, 3, 8000),
        (3000, {"folds": 5}, 5, 8000),
        (3000, {"search_all_rows": True}, 3, 16_000),
        (1000, {}, 5, 15_000),
    ],
)
def test_large_search_trains_on_a_stratified_sample(minority_count, values, fold_count, training_count):
    plan = make_plan(
        TuneSettings, make_clinic_frame(30_000, minority_count), drop="patient", random_split=True, **values
    )
    (final,) = plan.final.splits
    assert (len(final.train), plan.settings.folds) == (24_000, fold_count)
    y = plan.data.dataset.y
    for split in plan.search.folds[0].splits:
        assert len(split.train) == pytest.approx(training_count, abs=3)
        assert y[split.train].mean() == pytest.approx(y.mean(), abs=0.001)
        assert not set(split.train) & {*split.test, *final.test}


def test_search_by_time_always_has_a_holdout():
    frame = make_clinic_frame().assign(day=range(400))
    assert make_plan(TuneSettings, frame, time_column="day").settings.holdout
    with pytest.raises(InputError, match="split by time"):
        make_plan(TuneSettings, frame, time_column="day", holdout=False)


@pytest.mark.parametrize(
    ("space", "message"),
    [({"lightgbm": {"num_leaves": [4]}}, "not used"), ({"tree": {"depth": [2]}}, "no parameter 'depth'")],
)
def test_classifier_space_is_validated(space, message):
    with pytest.raises(InputError, match=message):
        make_plan(TuneSettings, space=space)


def test_tune_classifiers_starts_from_the_defaults_and_skips_fixed_parameters():
    plan = make_plan(TuneSettings, tune_classifiers=True, params={"forest": {"max_features": 2}})
    space = plan.search.spaces["ctgan"]
    assert [name for name in space.domains if name.startswith("forest.")] == ["forest.min_samples_leaf"]
    assert "forest.min_samples_leaf" not in space.initial_params


def test_time_series_splitter_orders_every_split_of_a_search():
    plan = make_plan(TuneSettings, cv=TimeSeriesSplit(3))
    (holdout,) = plan.final.splits
    assert holdout.test.tolist() == list(range(300, 400))
    assert len(plan.search.folds[0].splits) == 3
    assert all(
        split.train.max() < split.test.min() <= split.test.max() < 300
        for split in plan.search.folds[0].splits
    )
    assert plan.objective.splitter.make_inner_splitter(3).is_forward_chaining


def test_integer_cv_is_a_fold_count():
    assert len(make_plan(CompareSettings, cv=3).final.splits) == 3


def test_ratios_subsample_the_minority_class_within_the_same_folds():
    plan = make_plan(CompareSettings, ratios="6.8,17")
    splits_by_ratio = {
        ratio: [split for split in plan.final.splits if split.ratio == ratio] for ratio in (6.8, 17)
    }
    for ratio, minority_count in ((6.8, 50), (17, 20)):
        test_counts = [
            np.bincount(plan.data.dataset.y[split.test]).tolist() for split in splits_by_ratio[ratio]
        ]
        assert test_counts == [[minority_count // 5, 68]] * 5
    for larger, smaller in zip(*splits_by_ratio.values(), strict=True):
        assert set(smaller.test) < set(larger.test)


def test_top_up_keeps_the_row_count():
    *folds, whole_table = make_plan(CompareSettings, ratios=9, top_up=True, protocol="paper").final.splits
    assert (len(whole_table.train), whole_table.padding_row_count) == (380, 20)
    assert [len(split.train) + split.padding_row_count for split in folds] == [320] * 5


@pytest.mark.parametrize("group", [None, "patient"])
def test_three_way_split_leaves_the_middle_fraction_unused(group):
    (split,) = make_plan(CompareSettings, split="8:1:1", group=group).final.splits
    assert (len(split.train), len(split.test)) == pytest.approx((320, 40), abs=8)
    assert not set(split.train) & set(split.test)


@pytest.mark.parametrize(("label", "expected"), [(None, 0), ("well", 1)])
def test_positive_class_defaults_to_the_minority_class(label, expected):
    assert make_plan(CompareSettings, positive=label).objective.positive_class == expected


def test_objects_of_one_class_get_distinct_names():
    plan = make_plan(CompareSettings, methods=["none", SMOTE(), SMOTE(k_neighbors=3)])
    assert plan.settings.methods == ("none", "SMOTE", "SMOTE-3")


def test_model_bytes_is_zero_unless_a_method_uses_a_gpu():
    assert make_plan(TuneSettings, methods="smote").model_bytes == 0
    assert make_plan(TuneSettings, methods="smote,ctgan").model_bytes > 0


def test_error_names_the_python_parameter_or_the_flag():
    frame = make_clinic_frame(minority_count=3)
    with pytest.raises(InputError, match=r"Class 'ill' has 3 rows, too few for 5 .*folds\. Use folds=3"):
        make_plan(CompareSettings, frame)
    with use_cli_option_names(), pytest.raises(InputError, match="Use --folds 3"):
        make_plan(CompareSettings, frame)


def test_fixed_indices_are_rejected_if_unlabeled_rows_would_shift_them():
    frame = make_clinic_frame()
    frame.loc[0, "outcome"] = None
    with pytest.raises(InputError, match="shifts them"):
        make_plan(CompareSettings, frame, cv=[(np.arange(200), np.arange(200, 300))])


@pytest.mark.parametrize(
    ("values", "pattern"),
    [
        ({"ratios": 2}, "already 5.67"),
        ({"ratios": 200}, "keeps 2 rows"),
        ({"positive": "il"}, "Did you mean 'ill'"),
        ({"classifiers": "forrest"}, "Did you mean 'forest'"),
        ({"metric": "f1_makro"}, "Did you mean 'f1_macro'"),
        ({"methods": {"tuned": SMOTE()}}, "reserved"),
        ({"sampling_strategy": "ill=5"}, "already has"),
        ({"sampling_strategy": f"ill={10**12}"}, "limit"),
        ({"group": "ward"}, "3 groups"),
        ({"group": "visit"}, "Every row has a distinct value of 'visit'"),
        ({"params": {"ctgan": {"generator_dim": [10**6] * 2}}}, "limit"),
        ({"params": {"ctgan": {"batch_size": -1}}}, "batch_size cannot be -1"),
        ({"params": {"forest": {"n_estimator": 5}}}, "n_estimator"),
        ({"params": {"smot": {}}}, "Did you mean 'smote'"),
        ({"cv": KFold(3), "group": "patient"}, "data leakage"),
        ({"cv": KFold(3), "repeats": 2}, "same splits in every repeat"),
        ({"cv": KFold(3), "split": "80/20"}, "both define the test rows"),
        ({"cv": FIXED_SPLITTER, "protocol": "paper"}, "fixed indices"),
    ],
)
def test_create_plan_rejects_invalid_settings(values, pattern):
    with pytest.raises(InputError, match=pattern) as error:
        make_plan(CompareSettings, **values)
    assert "\n" not in str(error.value)
