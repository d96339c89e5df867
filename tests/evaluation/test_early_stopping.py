import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from rayimb.classifiers.sklearn_adapter import as_classifier
from rayimb.evaluation.classifier_fitting import fit_classifier
from rayimb.evaluation.fold_data import Fold, LabeledData
from rayimb.evaluation.resampling import changes_rows
from rayimb.methods.objective import Objective
from rayimb.registry import get_part
from rayimb.splitters.stratified import StratifiedSplitter

OBJECTIVE = Objective(get_part("metric", "f1"), 1, 2, StratifiedSplitter(), [0, 1])
BOOSTING = HistGradientBoostingClassifier(early_stopping=True)

# GradientBoostingClassifier calls this deprecated function in scikit-learn 1.9.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.isfortran is deprecated")


def fit_on_noise(estimator, method_name, copy_count=1, signal=0.0):
    groups = np.arange(300).repeat(copy_count)
    y = (groups % 6 == 0).astype(int)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 5))[groups] + signal * y[:, None]).add_prefix(
        "x"
    )
    data = LabeledData(X, y, groups if copy_count > 1 else None, dict.fromkeys(X, "numeric"), [0, 1])
    fold = Fold.from_split(data, np.arange(len(y)), np.arange(0), 0)
    method = get_part("method", method_name)
    resampled = method.resample(fold.training_data, method.parse_params({}))
    train = fold.train.apply_resampling(resampled)
    params = {} if changes_rows(resampled) else None
    return fit_classifier(fold, train, method, as_classifier(estimator), OBJECTIVE, params).estimator


@pytest.mark.parametrize(("method_name", "copy_count"), [("ros", 1), ("none", 4)])
def test_boosting_stops_early_on_noise_with_copies(method_name, copy_count):
    assert fit_on_noise(BOOSTING, method_name, copy_count).n_iter_ < 25
    estimator = GradientBoostingClassifier(n_iter_no_change=5)
    assert fit_on_noise(estimator, method_name, copy_count).n_estimators_ < 15


def test_boosting_continues_while_validation_loss_improves():
    assert fit_on_noise(GradientBoostingClassifier(n_iter_no_change=5), "ros", signal=2).n_estimators_ > 15


@pytest.mark.parametrize(
    "estimator",
    [
        MLPClassifier(early_stopping=True),
        SGDClassifier(early_stopping=True, class_weight="balanced"),
        BOOSTING,
    ],
    ids=["mlp", "sgd", "boosting"],
)
def test_final_pipeline_step_trains_without_random_validation_split(estimator):
    final_step = fit_on_noise(make_pipeline(MinMaxScaler(), estimator), "smote")[-1]
    assert final_step.early_stopping is False
    assert final_step.max_iter < 50


def test_automatic_early_stopping_stays_off_on_small_table():
    assert fit_on_noise(HistGradientBoostingClassifier(max_iter=30), "ros").n_iter_ == 30


def test_independent_real_rows_keep_estimator_parameters():
    assert fit_on_noise(BOOSTING, "none").early_stopping is True
