"""Hosts in Linux namespaces, on a bridge that has its own namespace and no route to any other network.

Each host has its own address, hostname, process ids, home, temporary directory and /dev/shm. All of it ends
when the test's process does, because every namespace is held by a process that reads a pipe from it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from cluster.two_nodes import prepare_home_directory
from tests.clusters import FAKE_GPU_HOOK, IMPORT_HOOK_TEMPLATE, make_clean_environment

# Process 1 of a namespace. It reaps orphans, and the kernel kills all other processes when it exits.
UNSHARE_COMMAND = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc"]
INIT_COMMAND = ["sh", "-c", "echo ready && exec env --ignore-signal=CHLD cat"]
# A block that is reserved for documentation.
ADDRESS_PREFIX = "192.0.2."
MTU_BYTES = 9000
# Ray would find its own address by connecting a socket to a public DNS server, even if it was given one.
LOCAL_ADDRESS_HOOK = IMPORT_HOOK_TEMPLATE.format(
    module_name="ray._private.services",
    statement="import socket; "
    "module.node_ip_address_from_perspective = lambda *_: socket.gethostbyname(socket.gethostname())",
)


@dataclass(frozen=True)
class Host:
    """The namespaces of the process `pid`. `environment` disables Ray's outbound requests."""

    name: str
    address: str | None
    pid: int
    environment: dict[str, str]

    @property
    def command_prefix(self):
        """The arguments that run a command on this host, in the working directory of the caller."""
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "--pid", "--wd=."]

    def run_command(self, *command, **variables):
        """Run `command` with the additional environment `variables`, and return its standard output."""
        result = subprocess.run(
            [*self.command_prefix, *map(str, command)],
            env=self.environment | variables,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def hide_directory(self, directory):
        """Replace `directory` with an empty one that only this host sees."""
        self.run_command("mount", "-t", "tmpfs", "tmpfs", directory)


@dataclass(frozen=True)
class Network:
    """`hosts`, each of which is linked to the port with its name on the bridge of `switch`."""

    switch: Host
    hosts: list[Host]

    def disconnect_host(self, host):
        """Drop all frames from and to `host` silently. Its link stays up."""
        self.switch.run_command("ip", "link", "set", host.name, "nomaster")

    def connect_host(self, host):
        self.switch.run_command("ip", "link", "set", host.name, "master", "bridge0", "mtu", MTU_BYTES, "up")


@contextmanager
def start_network(host_count, *, delay_seconds=0.0):
    """Yield a `Network` whose links each delay a frame by `delay_seconds`, or skip without the privileges."""
    if not (shutil.which("ip") and shutil.which("nsenter") and Path("/dev/net/tun").exists()):
        pytest.skip("iproute2, util-linux or /dev/net/tun is missing")
    if subprocess.run([*UNSHARE_COMMAND, "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be created")
    with ExitStack() as stack:
        # Socket paths are limited to about 100 bytes, so TMPDIR is ignored.
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rayimb-", dir="/tmp")))
        addresses = {f"host{index}": f"{ADDRESS_PREFIX}{index + 1}" for index in range(host_count)}
        environment = _create_template_files(directory, addresses)
        switch = stack.enter_context(_start_host("switch", None, environment))
        switch.run_command("ip", "link", "add", "bridge0", "up", "type", "bridge")
        network = Network(switch, [])
        for name, address in addresses.items():
            host = stack.enter_context(_start_host(name, address, environment))
            link_command = [sys.executable, Path(__file__).with_name("delayed_link.py")]
            # Without --pid, `ip` can name the host's namespace by its process id.
            switch_prefix = ["nsenter", f"--target={switch.pid}", "--net"]
            stack.enter_context(_start_process([*switch_prefix, *link_command, name, "eth0", delay_seconds]))
            subprocess.run([*switch_prefix, "ip", "link", "set", "eth0", "netns", str(host.pid)], check=True)
            _configure_host(host, directory)
            network.connect_host(host)
            network.hosts.append(host)
        yield network


def _create_template_files(directory, addresses):
    """Write the files that every host starts with to `directory`, and return the hosts' environment."""
    entries = {"localhost": "127.0.0.1", **addresses}
    (directory / "hosts").write_text("".join(f"{address} {name}\n" for name, address in entries.items()))
    (directory / "sitecustomize.py").write_text(FAKE_GPU_HOOK + LOCAL_ADDRESS_HOOK)
    home_directory = directory / "h"
    home_directory.mkdir()
    environment = make_clean_environment(
        **prepare_home_directory(home_directory),
        PYTHONPATH=os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")])),
        TMPDIR=home_directory,
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN_PATH=home_directory / "token",
    )
    shutil.copytree(home_directory, directory / "template", symlinks=True)
    return environment | {"PATH": f"{Path(sys.executable).parent}:{environment['PATH']}"}


def _configure_host(host, directory):
    host.run_command("hostname", host.name)
    host.run_command("mount", "--bind", directory / "hosts", "/etc/hosts")
    host.run_command("mount", "--bind", "/dev/null", "/etc/resolv.conf")
    host.hide_directory("/dev/shm")
    host.hide_directory(host.environment["HOME"])
    host.run_command("cp", "--archive", f"{directory}/template/.", host.environment["HOME"])
    host.run_command("ip", "link", "set", "lo", "up")
    host.run_command("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
    host.run_command("ip", "link", "set", "eth0", "mtu", MTU_BYTES, "up")


@contextmanager
def _start_host(name, address, environment):
    with _start_process([*UNSHARE_COMMAND, *INIT_COMMAND]) as process:
        (init_process,) = psutil.Process(process.pid).children()
        yield Host(name, address, init_process.pid, environment)


@contextmanager
def _start_process(command):
    """Run `command`, which prints "ready" and exits when its standard input closes."""
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process
