"""Defaults that `--help` shows. They are separate from the settings, because pydantic is slow to import."""

from typing import Final

DEFAULT_METRIC: Final = "f1_macro"
DEFAULT_COMPARE_METHODS: Final = (
    *("none", "class-weight", "threshold"),
    *("ros", "smote", "borderline-smote", "adasyn", "smote-screened"),
    *("ctgan", "cgan", "distill"),
)
DEFAULT_COMPARE_CLASSIFIERS: Final = ("svm", "logistic", "forest", "mlp", "tree", "boosting")
DEFAULT_TUNE_METHODS: Final = ("distill", "ctgan", "cgan")
DEFAULT_TUNE_CLASSIFIERS: Final = ("logistic", "tree", "forest", "boosting")
DEFAULT_FOLD_COUNT: Final = 5
DEFAULT_REPEAT_COUNT: Final = 1
DEFAULT_SEED: Final = 0
DEFAULT_SEARCH: Final = "tpe"
DEFAULT_TRIAL_COUNT: Final = 20
DEFAULT_BALANCE_METHOD: Final = "ctgan"
DEFAULT_DEVICE: Final = "cpu"
