"""The deployment files in cluster/, checked against their schemas and linters where those are installed."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from unittest.mock import Mock, patch

import jsonschema
import pytest
import yaml
from ray.autoscaler._private.auth_token import AUTH_TOKEN_REMOTE_PATH
from ray.autoscaler._private.command_runner import DockerCommandRunner

from rayimb.backend.cluster.process_reaper import find_session_processes
from tests.clusters import make_clean_environment, make_proxy_variables, start_recording_server

PROJECT_DIRECTORY = Path(__file__).parents[1]
CLUSTER_DIRECTORY = PROJECT_DIRECTORY / "cluster"
JOB_SCRIPT = """
import json, os, sys
import psutil, ray
from rayimb.backend.cluster.connection import NODE_ID_LABEL, connect_cluster
from rayimb.backend.cluster.process_reaper import SESSION_VARIABLE, find_session_processes
from rayimb.backend.worker_device import get_worker_stats

with connect_cluster(None) as cluster:
    task = ray.remote(get_worker_stats)
    refs = [task.options(label_selector={NODE_ID_LABEL: node.id}).remote() for node in cluster.nodes]
    node_names = [stats.node for stats in ray.get(refs)]
    directory = os.environ[SESSION_VARIABLE]
    processes = find_session_processes(directory) + find_session_processes(directory + "/1")
    pids = {process.pid for process in processes}
    connections = [connection for connection in psutil.net_connections() if connection.pid in pids]
    hosts = {(connection.raddr or connection.laddr).ip.removeprefix("::ffff:") for connection in connections}
    report = {"nodes": node_names, "is_local": cluster.is_local, "directory": directory, "hosts": list(hosts)}
    with open(sys.argv[1], "w") as output:
        json.dump(report, output)
"""


def load_yaml(name):
    return yaml.safe_load((CLUSTER_DIRECTORY / name).read_text())


def run_linter(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    result = subprocess.run([program, *arguments], capture_output=True, text=True, cwd=CLUSTER_DIRECTORY)
    assert (result.returncode, result.stdout.strip()) == (0, "")


def forbid_unknown_keys(schema):
    """Return a copy of `schema` that rejects unknown keys, which Kubernetes would silently drop."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {
            name: forbid_unknown_keys(subschema) for name, subschema in schema["properties"].items()
        }
        schema.setdefault("additionalProperties", False)
    if "items" in schema:
        schema["items"] = forbid_unknown_keys(schema["items"])
    return schema


def test_launcher_file_matches_ray_schema():
    schema = json.loads((files("ray") / "autoscaler" / "ray-schema.json").read_text())
    launcher = load_yaml("launcher.yaml")
    jsonschema.validate(launcher, schema)
    assert launcher["head_node_type"] in launcher["available_node_types"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**launcher, "max_wokers": 1}, schema)


@pytest.mark.parametrize("node_type_name", ["head", "gpu", "cpu"])
def test_launcher_starts_container_with_token_in_home_and_gpus_only_on_gpu_nodes(node_type_name):
    launcher = load_yaml("launcher.yaml")
    node_type = launcher["available_node_types"][node_type_name]
    image_variables = re.findall(r"\b[A-Z_]+=\S+", (CLUSTER_DIRECTORY / "Dockerfile").read_text())
    commands = []

    def run_on_host(command, **_):
        commands.append(command)
        return json.dumps(image_variables).encode() if ".Config.Env" in command else b"docker"

    with patch("ray.autoscaler._private.command_runner.SSHCommandRunner") as ssh_runner_class:
        ssh_runner_class.return_value = Mock(run=run_on_host, cluster_name="rayimb")
        runner = DockerCommandRunner(launcher["docker"] | node_type.get("docker", {}))
    runner.run_init(
        as_head=node_type_name == "head", file_mounts={AUTH_TOKEN_REMOTE_PATH: "token"}, sync_run_yet=True
    )
    (start_command,) = [command for command in commands if command.startswith("docker run")]
    assert ":/home/ray/.ray/auth_token " in start_command
    assert ("--gpus all" in start_command) == ("GPU" in node_type["resources"])
    # Otherwise Ray selects its default AMI.
    assert node_type["node_config"]["ImageId"].startswith("ami-")


def test_rayjob_matches_kuberay_schema():
    if not (crd_path := os.environ.get("RAYJOB_CRD")):
        pytest.skip("RAYJOB_CRD does not name a copy of KubeRay's ray.io_rayjobs.yaml")
    crd = yaml.load(Path(crd_path).read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    api_version = next(entry for entry in crd["spec"]["versions"] if entry["name"] == "v1")
    schema = forbid_unknown_keys(api_version["schema"]["openAPIV3Schema"])
    job = load_yaml("rayjob.yaml")
    jsonschema.validate(job, schema)
    job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["maxReplica"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(job, schema)


def test_rayjob_has_gpus_token_authentication_and_installed_ray_version():
    spec = load_yaml("rayjob.yaml")["spec"]["rayClusterSpec"]
    containers = [group["template"]["spec"]["containers"][0] for group in spec["workerGroupSpecs"]]
    assert any("nvidia.com/gpu" in container["resources"]["limits"] for container in containers)
    assert spec["authOptions"]["mode"] == "token"
    assert spec["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]


def test_dockerfile_copies_only_files_in_build_context():
    lines = (CLUSTER_DIRECTORY / "Dockerfile").read_text().splitlines()
    sources = [name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]]
    ignore_patterns = (CLUSTER_DIRECTORY / "Dockerfile.dockerignore").read_text().split()
    assert sources
    for name in sources:
        assert (PROJECT_DIRECTORY / name).exists()
        assert f"!{name}" in ignore_patterns


def test_dockerfile_passes_linter():
    run_linter("dockerfile-utils", "lint", "Dockerfile")


def test_slurm_script_passes_shellcheck():
    run_linter("shellcheck", "slurm.sbatch")


@pytest.mark.ray
def test_two_node_cluster_runs_submitted_job_on_both_nodes(tmp_path):
    script_path = tmp_path / "job.py"
    script_path.write_text(JOB_SCRIPT)
    report_path = tmp_path / "report.json"
    home = tmp_path / "home"
    home.mkdir()
    submit_command = ["ray", "job", "submit", "--", "python", script_path, report_path]
    with start_recording_server() as (port, requests):
        result = subprocess.run(
            [sys.executable, CLUSTER_DIRECTORY / "two_nodes.py", *submit_command],
            env=make_clean_environment(HOME=home, **make_proxy_variables(port)),
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(report_path.read_text())
    assert len(set(report["nodes"])) == 2
    assert not report["is_local"]
    assert report["hosts"] == ["127.0.0.1"]
    assert requests == []
    assert find_session_processes(report["directory"]) == []
    assert find_session_processes(report["directory"] + "/1") == []
    assert not Path(report["directory"]).exists()
    assert list(home.iterdir()) == []
