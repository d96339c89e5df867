import pytest
from sklearn.ensemble import BaggingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from rayimb.classifiers.base import ClassifierContext
from rayimb.classifiers.sklearn_adapter import as_classifier
from rayimb.errors import InputError

CONTEXT = ClassifierContext(row_count=100, balanced_row_count=100, column_count=4, seed=7)


def test_create_estimator_seeds_only_unset_random_states():
    original = BaggingClassifier(DecisionTreeClassifier(), random_state=1)
    estimator = as_classifier(original).create_estimator(CONTEXT)
    assert estimator.random_state == 1
    assert estimator.estimator.random_state == 7
    assert original.estimator.random_state is None


def test_with_params_validates_nested_values():
    classifier = as_classifier(make_pipeline(DecisionTreeClassifier()))
    estimator = classifier.with_params({"decisiontreeclassifier__max_depth": 2}).create_estimator(CONTEXT)
    assert estimator[-1].max_depth == 2
    with pytest.raises(InputError, match="max_depth"):
        classifier.with_params({"decisiontreeclassifier__max_depth": "deep"})


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (DecisionTreeClassifier, r"Pass DecisionTreeClassifier\(\)"),
        (3, "scikit-learn classifier"),
        ("forrest", "Did you mean 'forest'"),
    ],
)
def test_as_classifier_rejects_invalid_value(value, message):
    with pytest.raises(InputError, match=message):
        as_classifier(value)
