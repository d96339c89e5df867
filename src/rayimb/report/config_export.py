"""Config files that rerun a run or one of its trials."""

import json
import shlex

from rayimb.config.search_space import get_classifier_values, get_method_values
from rayimb.config.settings import IN_MEMORY_SOURCE, REFERENCE_METHODS
from rayimb.report.run_metadata import CustomPart, list_custom_parts
from rayimb.storage.key_map import JsonObject
from rayimb.storage.manifest import RunManifest
from rayimb.storage.manifest_format import encode_settings
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial

_YAML_KEYWORDS = ("true", "false", "null")


def format_rerun_config(reader: RunReader, trial: Trial | None = None) -> str:
    """Return the YAML config of the run, or of a search that consists only of `trial`.

    The leading comment has the command that uses the config. If the run had parts that are not built in,
    it has a Python call instead, and lists the objects that the caller must supply.
    """
    manifest = reader.manifest
    settings = encode_settings(manifest.settings)
    custom_parts = list_custom_parts(manifest)
    file_name = "rerun.yaml"
    if trial is not None:
        settings = _restrict_to_trial(settings, trial)
        custom_parts = [part for part in custom_parts if part.kind != "method" or part.name == trial.method]
        file_name = f"trial-{trial.index}.yaml"
    if manifest.split_rule is None:
        # A run of format 1 had no automatic grouping or time order.
        settings["random_split"] = True
    has_in_memory_test_data = settings["test_data"] == IN_MEMORY_SOURCE
    if has_in_memory_test_data:
        del settings["test_data"]
    if custom_parts or has_in_memory_test_data:
        comments = _format_python_instructions(manifest, file_name, custom_parts)
    else:
        comments = [_format_shell_command(manifest, file_name)]
    lines = [*(f"# {comment}" for comment in comments), *_format_yaml_lines(settings)]
    return "\n".join(lines) + "\n"


def _restrict_to_trial(settings: JsonObject, trial: Trial) -> JsonObject:
    unused_methods = set(settings["methods"]) - {trial.method, *REFERENCE_METHODS}
    classifier_sections = {
        name: {key: [value] for key, value in values.items()}
        for name in settings["classifiers"]
        if (values := get_classifier_values(trial.params, name))
    }
    return settings | {
        "methods": [trial.method],
        "trials": 1,
        "time_budget": None,
        "params": {name: values for name, values in settings["params"].items() if name not in unused_methods},
        "space": {**get_method_values(trial.params), **classifier_sections},
        "tune_classifiers": False,
    }


def _format_shell_command(manifest: RunManifest, file_name: str) -> str:
    source = manifest.dataset.source
    data_argument = shlex.quote(source) if source and source.isprintable() else "DATA"
    return f"rayimb {manifest.kind} {data_argument} --config {file_name}"


def _format_python_instructions(manifest: RunManifest, file_name: str, parts: list[CustomPart]) -> list[str]:
    source = manifest.dataset.source
    data_argument = repr(source) if source else "data"
    setting_names = [part.setting for part in parts]
    if manifest.settings.test_data == IN_MEMORY_SOURCE:
        setting_names.append("test_data")
    object_arguments = ", ".join(f"{name}=..." for name in dict.fromkeys(setting_names))
    call = f"rayimb.{manifest.kind}({data_argument}, config={file_name!r}, {object_arguments})"
    if not parts:
        return [call]
    lines = [
        call,
        "This run needs Python objects, which a config file can only name. Register them, or pass them",
        "under the same names. An argument replaces the whole setting, built-in names included.",
    ]
    for part in parts:
        description = " ".join((part.description or "no description was stored").split())
        # A YAML comment may contain only printable characters.
        description = description if description.isprintable() else ascii(description)
        lines.append(f"  {part.kind} {part.name!r}: {description}")
    return lines


def _format_yaml_lines(settings: JsonObject) -> list[str]:
    """Format the `settings` that are neither None nor empty."""
    lines = []
    for name, value in settings.items():
        if value in (None, [], {}):
            continue
        if isinstance(value, dict):
            lines.append(f"{name}:")
            lines += [f"  {_format_yaml_key(key)}: {_format_yaml_value(item)}" for key, item in value.items()]
        else:
            lines.append(f"{name}: {_format_yaml_value(value)}")
    return lines


def _format_yaml_value(value: object) -> str:
    """Format `value` as JSON, which is valid YAML and keeps a label such as "1e5" or "null" a string."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _format_yaml_key(key: str) -> str:
    return key if key.isidentifier() and key.lower() not in _YAML_KEYWORDS else _format_yaml_value(key)
