from dataclasses import replace

import pytest

from rayimb.search.pruning import Rung, count_pruning_folds, decide_trial_status, plan_rungs
from rayimb.storage.run_state import Trial
from tests.runs import make_trial_records


@pytest.mark.parametrize(
    ("minority_counts", "expected"),
    [
        ([100] * 5, 1),
        ([50] * 5, 2),
        ([10] * 5, 2),
        ([10] * 2, 1),
        ([10], 1),
        ([0, 0, 0, 1, 1], 4),
    ],
)
def test_count_pruning_folds_covers_enough_minority_rows(minority_counts, expected):
    assert count_pruning_folds(minority_counts) == expected


def test_plan_rungs_offsets_partial_scores_by_mean_reference_difference():
    scores_by_fold_count = {None: {"none": 0.5, "smote": 1.0}, 2: {"none": 0.25, "smote": 0.25}}
    rungs = plan_rungs([10] * 5, scores_by_fold_count.get)
    assert rungs == [Rung(0.2, 2, 0.5), Rung(1.0, 2, 0.5), Rung(1.0, 5, 0.0)]


def test_plan_rungs_has_no_offset_without_reference_scores():
    assert [rung.score_offset for rung in plan_rungs([10] * 5, lambda _: {})] == [0.0] * 3


@pytest.mark.parametrize(("sign", "score", "cutoff"), [(1, 0.65, "0.7000"), (-1, 0.65, "0.6000")])
def test_pruning_reason_states_the_score_to_reach(sign, score, cutoff):
    _, rung, _ = make_trial_records(0, 0)
    trials = [
        Trial(index, 0, "ctgan", {}, 0, rungs=[replace(rung, score=earlier_score)])
        for index, earlier_score in enumerate([0.4, 0.6, 0.65, 0.7, 0.8])
    ]
    decision = decide_trial_status(replace(rung, trial_index=5, score=score), trials, "f1", sign)
    assert decision.status == "pruned"
    assert f"0.6500 at rung 1 of 3 did not reach {cutoff}," in decision.reason
