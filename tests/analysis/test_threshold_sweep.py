from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from rayimb.analysis.threshold_sweep import compute_threshold_sweep
from rayimb.metrics.base import Predictions
from rayimb.metrics.calibration import Calibrator
from tests.runs import add_evaluations, complete_run, open_example_run


@pytest.mark.parametrize(("labels", "is_weighted"), [(("no", "yes"), False), (("a", "b", "c"), True)])
def test_threshold_sweep_matches_scikit_learn_on_calibrated_probabilities(tmp_path, labels, is_weighted):
    with open_example_run(tmp_path / "run", "compare", methods="none", labels=labels) as writer:
        add_evaluations(writer, "none", 2)
        complete_run(writer)
        classifier = writer.read_summary().recommendation.classifier
        digests = [
            record.digest for record in writer.state.get_evaluations() if record.key.classifier == classifier
        ]
        for digest in digests if is_weighted else ():
            fold = writer.read_predictions(digest)
            writer.save_predictions(digest, replace(fold, weights=1 + fold.row_indices % 5 / 2))
    predictions = Predictions.concatenate_parts([writer.read_predictions(digest) for digest in digests])
    scores = Calibrator.fit(predictions).transform(predictions.probabilities)[:, 1]

    sweep = compute_threshold_sweep(writer)

    assert len(sweep.thresholds) > 100
    assert (sweep.true_positives[0], sweep.true_positives[-1]) == (sweep.positive_count, 0)
    for index in range(0, len(sweep.thresholds), 10):
        is_flagged = scores >= sweep.thresholds[index]
        matrix = confusion_matrix(predictions.y == 1, is_flagged, sample_weight=predictions.weights)
        assert [sweep.false_positives[index], sweep.true_positives[index]] == pytest.approx(matrix[:, 1])
    assert np.sum(scores >= sweep.thresholds[sweep.default_index]) == np.sum(predictions.predicted == 1)
