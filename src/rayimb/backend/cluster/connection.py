"""Connection to a local or remote Ray cluster, and a description of its nodes."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray.exceptions import RayError

from rayimb.backend.cluster.gpu_detection import Gpu, query_gpus, resolve_cluster_address
from rayimb.backend.cluster.local import start_local_cluster
from rayimb.backend.cluster.ray_private_api import get_dashboard_url, redirect_ray_output
from rayimb.backend.cluster.remote import attach_cluster
from rayimb.backend.signals import preserve_signal_handlers
from rayimb.backend.worker_device import format_node_name
from rayimb.errors import InputError, format_option

NODE_ID_LABEL = "ray.io/node-id"
NODE_QUERY_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Node:
    """A live node.

    `memory_bytes` is Ray's logical memory. `gpu_memory_bytes` is that of the smallest usable GPU, if it is
    known. `gpu_problems` has one reason for every GPU that torch cannot use.
    """

    id: str
    name: str
    cpu_count: int
    gpu_count: int
    memory_bytes: int
    gpu_memory_bytes: int | None = None
    gpu_problems: Sequence[str] = ()
    has_exclusive_gpu: bool = False

    @property
    def usable_gpu_count(self) -> int:
        return self.gpu_count - len(self.gpu_problems)


@dataclass(frozen=True)
class Cluster:
    """A Ray cluster at the time of connection.

    Attributes
    ----------
    is_local : bool
        Whether rayimb started it.
    is_autoscaling : bool
        Whether KubeRay or Ray's launcher manages it, so that nodes may be added.
    has_shared_disk : bool
        Whether every worker is guaranteed to see the driver's files.
    dashboard_token : str or None
        The token that the dashboard of a local cluster requires.
    """

    is_local: bool
    nodes: list[Node]
    is_autoscaling: bool = False
    dashboard_url: str | None = None
    has_shared_disk: bool = False
    dashboard_token: str | None = field(default=None, repr=False)

    @property
    def cpu_count(self) -> int:
        return sum(node.cpu_count for node in self.nodes)

    @property
    def gpu_count(self) -> int:
        return sum(node.gpu_count for node in self.nodes)


@contextmanager
def connect_cluster(
    address: str | None,
    *,
    cpus: int | None = None,
    verbose: bool = False,
    dashboard: bool = False,
    worker_modules: Sequence[str] = (),
) -> Iterator[Cluster]:
    """Use the caller's initialized Ray, or else attach to `address`, or else start a local cluster.

    Only a local cluster is stopped afterwards. The environment and the signal handlers are restored.

    Parameters
    ----------
    address : str or None
        ``HOST:PORT``, ``"auto"`` or ``"local"``. None reads RAY_ADDRESS.
    cpus : int, optional
        The CPU count of a local cluster. The default is every CPU that this process may use.
    verbose : bool
        Whether to print Ray's messages and the workers' output to standard error.
    dashboard : bool
        Whether a local cluster starts Ray's dashboard.
    worker_modules : sequence of str
        The modules that a local cluster imports once for all its workers.
    """
    if cpus is not None and cpus < 1:
        raise InputError(f"{format_option('cpus')} cannot be {cpus}. Pass 1 or more.")
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ))
        stack.enter_context(redirect_ray_output(verbose))
        local_token = None
        if not ray.is_initialized():
            # Ray's native code replaces the SIGTERM handler twice: at disconnection and at connection.
            stack.enter_context(preserve_signal_handlers())
            with preserve_signal_handlers():
                if remote_address := resolve_cluster_address(address):
                    stack.enter_context(attach_cluster(remote_address, verbose=verbose))
                else:
                    local_cluster = start_local_cluster(
                        cpu_count=cpus, dashboard=dashboard, verbose=verbose, worker_modules=worker_modules
                    )
                    local_token = stack.enter_context(local_cluster)
        yield _describe_cluster(local_token)


def _describe_cluster(local_token: str | None) -> Cluster:
    """Describe the connected cluster. `local_token` is None unless rayimb started it."""
    is_local = local_token is not None
    node_infos = list_live_nodes()
    gpu_node_ids = [info["NodeID"] for info in node_infos if info["Resources"].get("GPU")]
    if is_local:
        gpus_by_node = {node_id: query_gpus() for node_id in gpu_node_ids}
    else:
        gpus_by_node = run_on_nodes(gpu_node_ids, query_gpus)
    nodes = [_create_node(info, gpus_by_node.get(info["NodeID"], [])) for info in node_infos]
    is_autoscaling = not is_local and _has_autoscaler(node_infos)
    dashboard_url = get_dashboard_url()
    return Cluster(
        is_local=is_local,
        nodes=nodes,
        is_autoscaling=is_autoscaling,
        dashboard_url=dashboard_url,
        has_shared_disk=len(nodes) == 1 and not is_autoscaling,
        dashboard_token=local_token if dashboard_url else None,
    )


def _create_node(info: Mapping[str, Any], visible_gpus: Sequence[Gpu]) -> Node:
    """Create a `Node` from `info`, an entry of `ray.nodes()`."""
    resources = info["Resources"]
    gpu_count = int(resources.get("GPU", 0))
    gpus = visible_gpus[:gpu_count]
    usable_gpus = [gpu for gpu in gpus if gpu.problem is None]
    return Node(
        id=info["NodeID"],
        name=format_node_name(info["NodeManagerHostname"], info["NodeID"]),
        cpu_count=int(resources.get("CPU", 0)),
        gpu_count=gpu_count,
        memory_bytes=int(resources.get("memory", 0)),
        gpu_memory_bytes=min((gpu.memory_bytes for gpu in usable_gpus), default=0) or None,
        gpu_problems=[gpu.problem for gpu in gpus if gpu.problem],
        has_exclusive_gpu=any(gpu.is_exclusive for gpu in usable_gpus),
    )


def list_live_nodes() -> list[dict[str, Any]]:
    """Return the entries of `ray.nodes()` that are alive."""
    return [info for info in ray.nodes() if info["Alive"]]


def run_on_nodes[T](node_ids: Iterable[str], function: Callable[..., T], *arguments: Any) -> dict[str, T]:
    """Call `function` on every node of `node_ids`. Return the results of those that respond in time."""
    # By default, a task that a trial submits is confined to the trial's placement group.
    task: Any = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy="DEFAULT")(function)
    refs = {
        node_id: task.options(label_selector={NODE_ID_LABEL: node_id}).remote(*arguments)
        for node_id in node_ids
    }
    return fetch_ready_results(refs)


def fetch_ready_results[K](refs: Mapping[K, ray.ObjectRef]) -> dict[K, Any]:
    """Return the values of the `refs` that succeed within `NODE_QUERY_TIMEOUT_SECONDS`. Cancel the rest."""
    if not refs:
        return {}
    _, pending_refs = ray.wait(list(refs.values()), num_returns=len(refs), timeout=NODE_QUERY_TIMEOUT_SECONDS)
    results = {}
    for key, ref in refs.items():
        with suppress(RayError):
            if ref in pending_refs:
                ray.cancel(ref)
            else:
                results[key] = ray.get(ref)
    return results


def _has_autoscaler(node_infos: Sequence[Mapping[str, Any]]) -> bool:
    """Detect KubeRay from its node group label, and Ray's launcher from its file on the head node.

    KubeRay sets the label even without its autoscaler, so a wait for a node needs a timeout.
    """
    if any(info["Labels"].get("ray.io/node-group") for info in node_infos):
        return True
    launcher_file = Path("~/ray_bootstrap_config.yaml").expanduser()
    return launcher_file.is_file() and "available_node_types" in launcher_file.read_text()
