import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from rayimb.evaluation.classifier_fitting import fit_classifier
from rayimb.evaluation.fold_data import Fold, LabeledData
from rayimb.methods.objective import Objective
from rayimb.registry import get_part


@pytest.mark.parametrize(("imbalance_ratio", "expected_penalty"), [(10, 0), (500, 1)])
def test_boosting_is_penalized_only_where_it_would_diverge(imbalance_ratio, expected_penalty):
    y = (np.arange(20_000) % imbalance_ratio == 0).astype(int)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(len(y), 3)) + 2 * y[:, None])
    objective = Objective.create_default(y, [0, 1])
    data = LabeledData(X, y, None, dict.fromkeys(X, "numeric"), [0, 1])
    fold = Fold.from_split(data, *np.split(np.arange(len(y)), 2), 0, objective=objective)
    method, classifier = get_part("method", "none"), get_part("classifier", "boosting")
    fitted = fit_classifier(fold, fold.train, method, classifier, objective)
    probabilities, _ = fitted.predict(fold.test.matrix)
    assert fitted.estimator.l2_regularization == expected_penalty
    assert roc_auc_score(fold.test.y, probabilities[:, 1]) > 0.95
