import inspect

import pytest

import rayimb
from rayimb.config.balance import BalanceSettings
from rayimb.config.settings import CompareSettings, TuneSettings


@pytest.mark.parametrize("name", ["tune", "compare", "benchmark", "resume", "balance"])
def test_api_function_has_only_explicit_annotated_parameters(name):
    for parameter in inspect.signature(getattr(rayimb, name)).parameters.values():
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        assert parameter.annotation is not parameter.empty


@pytest.mark.parametrize(
    ("name", "settings_class"),
    [("tune", TuneSettings), ("compare", CompareSettings), ("balance", BalanceSettings)],
)
def test_api_function_accepts_every_setting(name, settings_class):
    assert settings_class.model_fields.keys() <= inspect.signature(getattr(rayimb, name)).parameters.keys()
