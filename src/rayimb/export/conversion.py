"""Conversion of a fitted estimator to a form that can be stored without pickle."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from rayimb.classifiers.boosters import LightGbmBooster
from rayimb.export.array_classifiers import (
    BoostingArrays,
    EnsembleArrays,
    ForestArrays,
    KernelArrays,
    NetworkArrays,
)
from rayimb.methods.filtering.tree_arrays import TreeArrays
from rayimb.methods.teacher.classifier import EnsembleClassifier


def convert_estimator(estimator: Any) -> Any:
    """Return `estimator` as arrays, or unchanged if its exact class has no such form."""
    estimator_class = type(estimator)
    if estimator_class in (LogisticRegression, LinearDiscriminantAnalysis):
        return NetworkArrays(estimator.classes_, [estimator.coef_.T], [estimator.intercept_])
    if estimator_class is MLPClassifier and estimator.activation == "relu":
        return NetworkArrays(estimator.classes_, estimator.coefs_, estimator.intercepts_)
    if estimator_class in (DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier):
        return ForestArrays(estimator.classes_, TreeArrays.from_forest(estimator, np.float64))
    if estimator_class is HistGradientBoostingClassifier and estimator.is_categorical_ is None:
        return BoostingArrays(estimator.classes_, TreeArrays.from_boosting(estimator, np.float64))
    if estimator_class is SVC and _is_default_svm(estimator):
        return _convert_svm(estimator)
    if estimator_class is Pipeline and [type(step) for _, step in estimator.steps] == [Nystroem, LinearSVC]:
        kernel, linear = estimator
        if kernel.kernel == "rbf" and kernel.gamma is not None:
            coefficients = kernel.normalization_.T @ linear.coef_.T
            bias = np.zeros(coefficients.shape[1]) + linear.intercept_
            return KernelArrays(linear.classes_, kernel.components_, kernel.gamma, coefficients, bias, False)
    if estimator_class is EnsembleClassifier:
        return _convert_teacher(estimator.teacher_)
    return estimator


def _is_default_svm(svm: SVC) -> bool:
    has_default_decisions = svm.decision_function_shape == "ovr" and not svm.break_ties
    return svm.kernel == "rbf" and has_default_decisions and not hasattr(svm, "predict_proba")


def _convert_svm(svm: SVC) -> KernelArrays:
    class_count = len(svm.classes_)
    coefficients = svm.dual_coef_.T
    if class_count > 2:
        # LIBSVM stores, for each support vector, one coefficient against each of the other classes.
        row_classes = np.arange(class_count).repeat(svm.n_support_)
        coefficients = np.column_stack(
            [
                (row_classes == first) * svm.dual_coef_[second - 1]
                + (row_classes == second) * svm.dual_coef_[first]
                for first, second in combinations(range(class_count), 2)
            ]
        )
    # scikit-learn has no public access to the value of gamma="scale". A test compares the decisions.
    gamma = float(svm._gamma)
    return KernelArrays(
        svm.classes_, svm.support_vectors_, gamma, coefficients, svm.intercept_, class_count > 2
    )


def _convert_teacher(teacher: Any) -> EnsembleArrays:
    from rayimb.methods.teacher.boosting import BoostingMember
    from rayimb.methods.teacher.networks import NetworkMember

    classes = np.arange(len(teacher.class_indices))
    bags: list[list[Any]] = []
    for member in teacher.members:
        if isinstance(member, NetworkMember):
            bags.append([NetworkArrays(classes, *layers) for layers in member.export_layers()])
        elif isinstance(member, BoostingMember):
            bags.append(
                [LightGbmBooster().load_model(text.encode(), classes) for text in member.dump_models()]
            )
        else:
            bags.append([convert_estimator(model) for model in member.models])
    view_names = [member.view_name for member in teacher.members]
    return EnsembleArrays(teacher.class_indices, teacher.encoder, view_names, bags, teacher.stacker)
