from dataclasses import replace

import pytest

from rayimb.config.search_space import qualify_classifier_param
from rayimb.evaluation.selection_score import FoldScore
from rayimb.search.classifier_race import select_trial_classifiers
from rayimb.search.pipeline_selection import select_pipelines
from tests.runs import add_evaluations, make_trial_records, open_example_run


@pytest.fixture
def writer(tmp_path):
    with open_example_run(tmp_path / "run", "tune") as writer:
        add_evaluations(writer, "none", 0.5, stage="search-0")
        add_evaluations(writer, "threshold", 2.0, stage="search-0")
        yield writer


def add_trial(writer, scores_by_classifier, teacher_shift=None, **fields):
    index = len(writer.state.trials)
    trial, *_, rung = make_trial_records(0, 0)
    fold_scores = [
        FoldScore(fold, classifier, score, None if teacher_shift is None else score + teacher_shift, **fields)
        for classifier, scores in scores_by_classifier.items()
        for fold, score in enumerate(scores)
    ]
    writer.append_record(replace(trial, trial_index=index))
    writer.append_record(replace(rung, trial_index=index, fold_scores=fold_scores))


def test_selection_is_a_trial_with_its_best_classifier(writer):
    add_trial(writer, {"logistic": [0.96] * 3, "tree": [0.96] * 3})
    add_trial(writer, {"logistic": [0.5] * 3, "tree": [0.99] * 3})
    selection = select_pipelines(writer, 0)
    assert (selection.trial_index, selection.classifier) == (1, "tree")
    assert (selection.baseline_method, selection.prefers_baseline) == ("threshold", False)


def test_selection_for_a_test_fold_ignores_its_scores(writer):
    add_trial(writer, {"tree": [0.6, 0.6, 0.6]})
    add_trial(writer, {"tree": [0.1, 0.7, 0.7]})
    assert [select_pipelines(writer, 0, fold).trial_index for fold in (0, 1, 2, None)] == [1, 0, 0, 0]


def test_constant_pipeline_loses_and_a_better_baseline_is_preferred(writer):
    add_trial(writer, {"tree": [0.99] * 3}, is_constant=True)
    add_trial(writer, {"tree": [0.3] * 3})
    selection = select_pipelines(writer, 0)
    assert (selection.trial_index, selection.prefers_baseline) == (1, True)


@pytest.mark.parametrize(
    ("gains", "expected"), [([0.05, -0.03, 0.01], "boosting"), ([0.05, 0.04, 0.03], "tree")]
)
def test_only_a_clear_gain_replaces_the_preferred_classifier(writer, gains, expected):
    classifiers = dict.fromkeys(("tree", "boosting"), writer.manifest.classifiers["tree"])
    writer.manifest = replace(writer.manifest, classifiers=classifiers)
    add_trial(writer, {"boosting": [0.9] * 3, "tree": [0.9 + gain for gain in gains]}, teacher_shift=0.01)
    assert select_pipelines(writer, 0).classifier == expected


@pytest.mark.parametrize(
    ("params", "expected"),
    [({}, ["tree"]), ({qualify_classifier_param("logistic", "C"): 2}, ["logistic", "tree"])],
)
def test_later_trials_evaluate_the_leading_and_the_searched_classifiers(writer, params, expected):
    add_trial(writer, {"logistic": [0.9] * 3, "tree": [0.5] * 3})
    (first,) = writer.state.get_search_trials(0)
    later = replace(first, index=1, params=params, rungs=[])
    assert select_trial_classifiers(writer, later, [first, later]) is None
    for record in writer.state.get_evaluations("search-0"):
        key = record.key
        brier = 0.1 if key.classifier == "tree" else 0.2
        writer.append_record(
            replace(record, fold_score=FoldScore(key.fold, key.classifier, 0.5, None, brier))
        )
    assert select_trial_classifiers(writer, later, [first, later]) == expected
    assert select_trial_classifiers(writer, first, [first, later]) is None
