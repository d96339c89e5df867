"""The adapter that makes any object with imbalanced-learn's `fit_resample` a `Method`."""

from rayimb.methods.imblearn_adapter.method import ImblearnMethod, as_method

__all__ = ["ImblearnMethod", "as_method"]
