"""The loader that `mlflow.pyfunc.load_model` imports. Logged models store this module's name."""

from rayimb.export.model import Model, load_model


def _load_pyfunc(path: str) -> Model:
    return load_model(path)
