"""Assertions that a run recovered from a fault without losing, duplicating or changing a result."""

import pandas as pd

from rayimb.metrics.standard import STANDARD_METRICS
from rayimb.storage.records import JournalRecord, StartRecord

SCORE_COLUMNS = ["method", "classifier", "repeat", "fold", "status", *STANDARD_METRICS]


def assert_comparison_matches(driver, expected_run):
    """Assert that the comparison of `driver` has exactly the scores of `expected_run`."""
    scores = driver.load_run().scores
    pd.testing.assert_frame_equal(scores[SCORE_COLUMNS], expected_run.scores[SCORE_COLUMNS], check_exact=True)


def assert_search_matches(driver, expected_run):
    """Assert that the search of `driver` is complete, with the trials and rung scores of `expected_run`."""
    run = driver.load_run()
    assert run.status == "complete"
    assert set(run.trials["status"]) <= {"complete", "pruned"}
    assert run.trials["generator_lr"].tolist() == expected_run.trials["generator_lr"].tolist()

    scores = _get_rung_scores(run)
    expected_scores = _get_rung_scores(expected_run)
    # Which trials are pruned depends on the order in which they report.
    shared_keys = scores.keys() & expected_scores.keys()
    assert len(shared_keys) >= 8
    assert {key: scores[key] for key in shared_keys} == {key: expected_scores[key] for key in shared_keys}

    records = [record for record in driver.read_records(JournalRecord) if not isinstance(record, StartRecord)]
    record_keys = [_get_record_key(record) for record in records]
    assert len(record_keys) == len(set(record_keys))
    assert len(run.best_sampler().sample(5)) == 5


def _get_rung_scores(run):
    trials = run.reader.state.trials.values()
    return {(trial.index, rung.rung_index): rung.score for trial in trials for rung in trial.rungs}


def _get_record_key(record):
    """Return a key that is equal for two records of the same work."""
    return type(record), *(getattr(record, name, None) for name in ("trial_index", "rung_index", "digest"))
