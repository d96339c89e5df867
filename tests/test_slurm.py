"""cluster/slurm.sbatch under a real Slurm, on hosts in namespaces.

It takes minutes, so it runs only with RAYIMB_TEST_SLURM=1. It needs slurmctld, slurmd, sbatch and munged.
"""

import os
import re
import secrets
from pathlib import Path

import pytest

import rayimb
from tests.clusters import wait_until
from tests.examples import make_clinic_frame
from tests.hosts import start_network

pytestmark = [
    pytest.mark.ray,
    pytest.mark.skipif(not os.environ.get("RAYIMB_TEST_SLURM"), reason="RAYIMB_TEST_SLURM is not set"),
]

SCRIPT_PATH = Path(__file__).parents[1] / "cluster" / "slurm.sbatch"
JOB_MEMORY_MIB = 3000
TRIAL_COUNT = 8
SLURM_CONFIG = """
ClusterName=test
SlurmctldHost=host0
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmctldLogFile={directory}/slurmctld.log
SlurmdLogFile={directory}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
GresTypes=gpu
MpiDefault=none
MailProg=/bin/true
KillWait=5
NodeName=host[0-1] CPUs=1 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES
"""
COMMAND = (
    f"tune clinic.csv --target outcome --drop patient --methods smote --classifiers logistic --folds 2 "
    f"--holdout --trials {TRIAL_COUNT} --out=run --json"
)


def start_slurm(hosts, directory):
    """Start the controller on `hosts[0]`, and a compute node on every host."""
    home = hosts[0].environment["HOME"]
    (directory / "slurm.conf").write_text(SLURM_CONFIG.format(home=home, directory=directory))
    key_path = directory / "munge.key"
    key_path.write_bytes(secrets.token_bytes(128))
    key_path.chmod(0o600)
    munge_options = [f"--{name}-file={home}/munge.{name}" for name in ("log", "pid", "seed")]
    for host in hosts:
        host.environment["SLURM_CONF"] = str(directory / "slurm.conf")
        host.run_command("mkdir", f"{home}/state", f"{home}/spool")
        host.run_command(
            "munged", "--force", f"--key-file={key_path}", f"--socket={home}/munge.socket", *munge_options
        )
    hosts[0].run_command("slurmctld")
    for host in hosts:
        host.run_command("slurmd")


def test_job_resumes_after_requeue_and_survives_the_loss_of_a_node(tmp_path):
    make_clinic_frame().to_csv(tmp_path / "clinic.csv", index=False)
    log_path = tmp_path / "slurm-1.out"
    with start_network(2) as network:
        head, worker = network.hosts
        start_slurm(network.hosts, tmp_path)

        def get_job_state():
            return re.search(r"JobState=(\w+)", head.run_command("scontrol", "show", "job", 1))[1]

        def wait_for_output(pattern):
            def has_output():
                output = log_path.read_text() if log_path.exists() else ""
                assert get_job_state() not in ("FAILED", "NODE_FAIL", "COMPLETED"), output
                return re.search(pattern, output, re.DOTALL)

            wait_until(has_output, pattern, timeout=300)

        resources = f"--chdir={tmp_path} --cpus-per-task=1 --gpus-per-node=0 --mem={JOB_MEMORY_MIB}M"
        head.run_command("sbatch", *resources.split(), SCRIPT_PATH, *COMMAND.split())
        wait_for_output(r"Ray is up: 2 CPUs.*Trial \d")
        object_store_option = f"--object_store_memory={JOB_MEMORY_MIB * 2**20 * 3 // 10} "
        assert object_store_option in worker.run_command("ps", "-ww", "-C", "raylet", "-o", "args=")

        head.run_command("scontrol", "requeue", 1)
        wait_until(lambda: get_job_state() == "PENDING", "the requeued job")
        head.run_command("scontrol", "update", "JobId=1", "StartTime=now")
        wait_for_output(r"Ray is up.*Ray is up: 2 CPUs.*Trial \d")

        head.run_command("scontrol", "update", f"NodeName={worker.name}", "State=DOWN", "Reason=test")
        wait_until(lambda: get_job_state() not in ("RUNNING", "COMPLETING"), "the job's end", timeout=300)
        assert get_job_state() == "COMPLETED", log_path.read_text()

    run = rayimb.load_run(tmp_path / "run")
    assert run.status == "complete"
    assert len(run.reader.state.starts) == 2
    assert set(run.trials["status"]) <= {"complete", "pruned"}
    assert '"verdict"' in log_path.read_text()
    assert "external connectivity" not in log_path.read_text()
