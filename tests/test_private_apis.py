"""The undocumented library behaviour on which rayimb depends. docs/architecture.md lists it."""

import ast
import inspect
import re
import tomllib
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import Mock

import pytest
import ray
from packaging.requirements import Requirement
from packaging.version import Version

from rayimb.backend import parallel_map

PROJECT_DIRECTORY = Path(__file__).parents[1]
PACKAGE_DIRECTORY = PROJECT_DIRECTORY / "src" / "rayimb"
SOURCES = {
    path.relative_to(PACKAGE_DIRECTORY).as_posix(): path.read_text()
    for path in PACKAGE_DIRECTORY.rglob("*.py")
}

# By distribution: a pattern that matches a use of its private API, and the modules that may contain one.
PRIVATE_APIS = {
    "ray": (
        r"\bray(\.\w+)*\._[a-z]|ray\.tune\.execution|_temp_dir\W*[=:]|_system_config",
        ["backend/cluster/ray_private_api.py"],
    ),
    "torch": (
        r"\btorch\.(_[a-z]|ops\.|native_)",
        [
            "methods/gan/critic.py",
            "methods/gan/generator.py",
            "methods/neural/flat_parameters.py",
            "methods/teacher/networks.py",
        ],
    ),
    "scikit-learn": (
        r"\._predictors|\._baseline_prediction|\._gamma|\bsklearn(\.\w+)*\._[a-z]",
        ["export/conversion.py", "methods/filtering/tree_arrays.py"],
    ),
    "imbalanced-learn": (
        r"\bimblearn(\.\w+)*\.(_[a-z]|base\b)",
        ["estimators/base.py", "methods/imblearn_adapter/introspection.py"],
    ),
    "sdv": (r"synthesizer\._[a-z]", ["methods/sdv_ctgan.py"]),
    "tensorboardX": (r"\btensorboardX\.\w", ["report/event_files.py"]),
}


@pytest.mark.parametrize("library", PRIVATE_APIS)
def test_private_api_is_used_only_in_listed_modules(library):
    pattern, expected_modules = PRIVATE_APIS[library]
    assert sorted(name for name, source in SOURCES.items() if re.search(pattern, source)) == expected_modules


@pytest.mark.parametrize("library", PRIVATE_APIS)
def test_library_with_private_api_is_pinned_to_tested_minor_version(library):
    project = tomllib.loads((PROJECT_DIRECTORY / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["dependencies"] + project["optional-dependencies"]["sdv"])
    (specifier,) = (requirement.specifier for requirement in requirements if requirement.name == library)
    constraints = (PROJECT_DIRECTORY / "constraints.txt").read_text()
    tested_version = Version(re.findall(rf"(?m)^{library}==(.+)", constraints)[0])
    assert tested_version in specifier
    assert f"{tested_version.major}.{tested_version.minor + 1}" not in specifier


def find_ray_names(source):
    """Yield the qualified names of the Ray objects that the module `source` uses."""
    nodes = list(ast.walk(ast.parse(source)))
    qualified_names = {"ray": "ray"} if "import ray\n" in source else {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "ray":
            for alias in node.names:
                qualified_names[alias.asname or alias.name] = f"{node.module}.{alias.name}"
    yield from qualified_names.values()
    for node in nodes:
        if isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", dotted_name := ast.unparse(node)):
            root_name, _, attribute_path = dotted_name.partition(".")
            if root_name in qualified_names:
                yield f"{qualified_names[root_name]}.{attribute_path}"


def test_no_deprecated_ray_api_is_used():
    """Most of Ray's deprecated objects emit no warning."""
    names = {name for source in SOURCES.values() for name in find_ray_names(source)}
    assert {"ray.init", "ray.tune.report", "ray._private.worker.print_worker_logs"} <= names
    assert [name for name in names if "**DEPRECATED**" in (resolve_name(name).__doc__ or "")] == []


def test_ray_reads_every_variable_that_rayimb_sets():
    names = {name for source in SOURCES.values() for name in re.findall(r"\b(?:RAY|TUNE)_[A-Z_]+", source)}
    subpackages = ("_common", "_private", "data/_internal/usage", "tune")
    paths = (path for name in subpackages for path in (Path(ray.__file__).parent / name).rglob("*.py"))
    ray_source = b"".join(path.read_bytes() for path in paths if "thirdparty_files" not in path.parts)
    assert [name for name in names if name.encode() not in ray_source] == []


def test_data_context_options_exist_and_disable_resource_reservation():
    """Setting an option that Ray has removed would silently have no effect."""
    from ray.data._internal.execution import create_resource_allocator

    options = set(re.findall(r"context\.(\w+) = ", inspect.getsource(parallel_map)))
    assert options
    assert options <= {field.name for field in fields(ray.data.DataContext)}
    assert create_resource_allocator(None, parallel_map.create_data_context()) is None


def test_ray_calls_every_overridden_node_method():
    """An override of a method that Ray has renamed would silently have no effect."""
    source = inspect.getsource(ray._private.node.Node)
    for name in (
        "start_api_server",
        "start_log_monitor",
        "start_monitor",
        "start_raylet",
        "start_reaper_process",
        "_init_gcs_client",
    ):
        assert f"self.{name}(" in source
    assert "_global_node.kill_all_processes(" in inspect.getsource(ray._private.worker)


def test_ray_queries_cloud_metadata_only_without_bootstrap_file(monkeypatch, tmp_path):
    from ray._common.usage import usage_lib

    query_metadata = Mock(return_value="unknown")
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", query_metadata)
    (tmp_path / "present.yaml").write_text("{}")
    usage_lib.get_cluster_config_to_report(str(tmp_path / "present.yaml"))
    query_metadata.assert_not_called()
    usage_lib.get_cluster_config_to_report(str(tmp_path / "absent.yaml"))
    query_metadata.assert_called_once()
