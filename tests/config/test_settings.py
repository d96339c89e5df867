import pytest

from rayimb.config.parsers import read_config
from rayimb.config.settings import CompareSettings, TuneSettings, redact_credentials
from rayimb.errors import InputError
from rayimb.storage.manifest_format import encode_settings


@pytest.mark.parametrize(
    ("value", "expected_seconds"), [("10m", 600), ("1h30m", 5400), ("90", 90), (2.5, 2.5), ("5 min", 300)]
)
def test_time_budget_is_parsed_and_removes_the_trial_limit(value, expected_seconds):
    settings = TuneSettings.parse_values(time_budget=value)
    assert (settings.time_budget, settings.trials) == (expected_seconds, None)


@pytest.mark.parametrize(
    ("values", "pattern"),
    [
        ({"time_budget": "soon"}, "duration"),
        ({"time_budget": "0s"}, "duration"),
        ({"trial_timeout": -1}, "trial_timeout cannot be -1"),
        ({"trials": 0}, "trials cannot be 0"),
        ({"trials": 10**9}, "limit"),
        ({"trails": 3}, "Did you mean 'trials'"),
        ({"protocol": "paper"}, "data leakage"),
        ({"top_up": True}, "requires ratios"),
        ({"sampling_strategy": 2}, "ratio in"),
        ({"cv": "stratified", "outer_folds": 3}, "both define the test rows"),
    ],
)
def test_parse_rejects_invalid_settings_in_one_line(values, pattern):
    with pytest.raises(InputError, match=pattern) as error:
        TuneSettings.parse_values(**values)
    assert "\n" not in str(error.value)


def test_read_config_uses_json_scalars(tmp_path):
    path = tmp_path / "run.yaml"
    path.write_text(
        "\ufeffpositive: yes\nsplit: 8:1:1\ntop-features: 3\ndrop: [007, no]\ntrial-timeout: 10m\n"
        "sampling_strategy: {yes: 600, 1: 5}\n"
        "params:\n  ctgan: {generator_lr: 1e-4, screening: false, generator_dim: [8, 8]}\n"
    )
    settings = CompareSettings.parse_values(**read_config(path))
    assert (settings.positive, settings.split, settings.top_features) == ("yes", (0.8, 0.1, 0.1), 3)
    assert (settings.drop, settings.sampling_strategy) == (("007", "no"), {"yes": 600, "1": 5})
    assert settings.trial_timeout == 600
    assert settings.params == {"ctgan": {"generator_lr": 1e-4, "screening": False, "generator_dim": [8, 8]}}
    assert CompareSettings.parse_values(**encode_settings(settings)) == settings


def test_encode_settings_omits_credentials():
    uri = "s3://KEY:se/cret@bucket/runs?endpoint_override=store:9000&session_token=abc"
    stored_uri = encode_settings(TuneSettings.parse_values(storage=uri))["storage"]
    assert stored_uri == "s3://bucket/runs?endpoint_override=store:9000"
    assert redact_credentials("/data/a:b@c.csv") == "/data/a:b@c.csv"
