"""The contract of `ClassifierSpec`, for every registered classifier and for adapted estimators."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from rayimb.classifiers.base import ClassifierContext, ClassifierSpec, ReducedClassifier
from rayimb.classifiers.sklearn_adapter import as_classifier
from rayimb.errors import InputError
from rayimb.registry import list_part_names

CONTEXT = ClassifierContext(row_count=90, balanced_row_count=90, column_count=2, seed=7)
LARGE_CONTEXT = replace(CONTEXT, row_count=50_000, balanced_row_count=90_000)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def copy_features(X):
    return X.copy()


ADAPTED_ESTIMATORS = {
    "naive-bayes": GaussianNB(),
    "linear-svm": LinearSVC(),
    "pipeline": make_pipeline(FunctionTransformer(copy_features), ExtraTreesClassifier(5)),
}


@pytest.fixture(params=[*list_part_names("classifier"), *ADAPTED_ESTIMATORS])
def classifier(request):
    return as_classifier(ADAPTED_ESTIMATORS.get(request.param, request.param))


def make_blobs(seed):
    y = np.arange(90) % 3
    return np.random.default_rng(seed).normal(size=(90, 2)) + 3 * (y[:, None] - 1), y


def test_classifier_has_kind_and_name(classifier):
    assert isinstance(classifier, ClassifierSpec)
    assert classifier.kind == "classifier"
    assert classifier.name


def test_classifier_repr_is_stable_across_pickling(classifier):
    assert repr(pickle.loads(pickle.dumps(classifier))) == repr(classifier)
    assert "0x" not in repr(classifier)


def test_create_estimator_returns_reproducible_classifier(classifier):
    estimators = [clone(classifier.create_estimator(CONTEXT)).fit(*make_blobs(0)) for _ in range(2)]
    X, y = make_blobs(1)
    assert estimators[0].score(X, y) > 0.8
    response_method = "predict_proba" if hasattr(estimators[0], "predict_proba") else "decision_function"
    np.testing.assert_array_equal(*(getattr(estimator, response_method)(X) for estimator in estimators))


def test_reduced_classifier_still_learns(classifier):
    estimator = ReducedClassifier(classifier, 0.2).create_estimator(CONTEXT).fit(*make_blobs(0))
    assert estimator.score(*make_blobs(1)) > 0.8


@pytest.mark.parametrize(("name", "parameter"), [("forest", "n_estimators"), ("boosting", "max_iter")])
def test_reduced_classifier_scales_the_configured_tree_count(name, parameter):
    classifier = ReducedClassifier(as_classifier(name).with_params({parameter: 35}), 0.2)
    assert classifier.create_estimator(CONTEXT).get_params()[parameter] == 7


@pytest.mark.parametrize("context", [CONTEXT, LARGE_CONTEXT])
def test_create_estimator_returns_new_object(classifier, context):
    assert classifier.create_estimator(context) is not classifier.create_estimator(context)
    assert isinstance(classifier.get_note(context), str | None)


def test_with_params_rejects_unknown_name(classifier):
    with pytest.raises(InputError, match="has no parameter 'unknown'"):
        classifier.with_params({"unknown": 1})


def test_with_params_accepts_no_values(classifier):
    assert repr(classifier.with_params({})) == repr(classifier)


def test_as_classifier_renames_copy(classifier):
    original_name = classifier.name
    assert as_classifier(classifier, "renamed").name == "renamed"
    assert classifier.name == original_name
