"""Exclusion of broken devices from a run.

Ray cannot be asked to avoid one GPU of a node, so an idle actor reserves each excluded device instead.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import ray

from rayimb.backend import worker_device
from rayimb.backend.calls import Failure, is_cli_caller, run_call
from rayimb.backend.cluster.connection import (
    NODE_ID_LABEL,
    fetch_ready_results,
    list_live_nodes,
)
from rayimb.backend.worker_device import Device
from rayimb.errors import RunError

# One fault may be that of the worker process, so a device is excluded when it fails in a second round.
MAX_FAULTY_ROUNDS = 2
MAX_ATTEMPTS = 5


@dataclass(frozen=True)
class _Fault:
    device: Device
    reason: str
    round_index: int


class _Reservation:
    """An actor that holds the resources of one device."""

    def get_device(self) -> Device:
        return worker_device.get_device()

    def probe_device(self, uses_cli_names: bool) -> str | Failure:
        return run_call(worker_device.claim_device, uses_cli_names, 1.0)


class DeviceQuarantine:
    """Records the device faults of trials and tasks, and excludes devices between rounds of work.

    `suspect_node_ids` are the nodes whose GPUs are probed before the first round. `store_note` receives a
    message for every excluded device.
    """

    def __init__(self, suspect_node_ids: Iterable[str] = ()) -> None:
        self.store_note: Callable[[str], None] = lambda _: None
        self._suspect_node_ids = set(suspect_node_ids)
        self._faults_by_work: dict[Hashable, list[_Fault]] = {}
        self._round_index = 0
        self._reservations: dict[Device, Any] = {}

    def record_fault(self, work_id: Hashable, device: Device, reason: str) -> bool:
        """Record that the trial or task `work_id` failed on `device`, and return whether to retry it."""
        faults = self._faults_by_work.setdefault(work_id, [])
        faults.append(_Fault(device, reason, self._round_index))
        if device.is_gpu:
            self._suspect_node_ids.add(device.node_id)
        if len(faults) < min(MAX_FAULTY_ROUNDS * _count_devices(is_gpu=device.is_gpu), MAX_ATTEMPTS):
            return True
        # Work that fails everywhere is itself the cause, so its faults do not count against any device.
        del self._faults_by_work[work_id]
        return False

    def exclude_devices(self) -> None:
        """Reserve the broken devices and release the others. Call it while no trial or evaluation runs.

        Raises
        ------
        RunError
            If no GPU passes the probe.
        """
        self._round_index += 1
        reported_devices = set(self._reservations)
        self.release_devices()
        repeated_faults = self._find_repeated_faults()
        faulty_node_ids = {device.node_id for device in repeated_faults if not device.is_gpu}
        if not (self._suspect_node_ids or faulty_node_ids):
            return
        self._reservations = _reserve_devices(self._suspect_node_ids, faulty_node_ids)
        reasons = self._probe_gpus()
        for device, reason in repeated_faults.items():
            excluded_count = sum(other.is_gpu == device.is_gpu for other in reasons)
            # The last device remains in use.
            if device in self._reservations and excluded_count + 1 < _count_devices(is_gpu=device.is_gpu):
                reasons.setdefault(device, reason)
        for device in self._reservations.keys() - reasons.keys():
            ray.kill(self._reservations.pop(device))
        for device, reason in reasons.items():
            if device not in reported_devices:
                self.store_note(f"{device.name} is excluded from the run. {reason}")

    def release_devices(self) -> None:
        """End every reservation."""
        while self._reservations:
            ray.kill(self._reservations.popitem()[1])

    def _find_repeated_faults(self) -> dict[Device, str]:
        """Return the devices that failed in `MAX_FAULTY_ROUNDS` rounds, each with one of its errors."""
        faults = list(chain.from_iterable(self._faults_by_work.values()))
        faulty_rounds = {(fault.device, fault.round_index) for fault in faults}
        round_counts = Counter(device for device, _ in faulty_rounds)
        return {
            fault.device: fault.reason for fault in faults if round_counts[fault.device] >= MAX_FAULTY_ROUNDS
        }

    def _probe_gpus(self) -> dict[Device, str]:
        """Return the reserved GPUs on which a new process cannot run a kernel, each with its error."""
        refs = {
            device: actor.probe_device.remote(is_cli_caller())
            for device, actor in self._reservations.items()
            if device.is_gpu
        }
        results = fetch_ready_results(refs)
        reasons = {device: result.reason for device, result in results.items() if isinstance(result, Failure)}
        if reasons and len(reasons) >= _count_devices(is_gpu=True):
            self.release_devices()
            raise RunError(f"No GPU of the cluster works. {next(iter(reasons.values()))}")
        return reasons


def _reserve_devices(gpu_node_ids: Collection[str], cpu_node_ids: Collection[str]) -> dict[Device, Any]:
    """Start an actor on each GPU of `gpu_node_ids` and on the CPUs of each of `cpu_node_ids`.

    A device that other work continues to hold is omitted.
    """
    actor_class: Any = ray.remote(_Reservation)
    actors = []
    for info in list_live_nodes():
        resources = info["Resources"]
        requests = []
        if info["NodeID"] in gpu_node_ids:
            requests += [{"num_cpus": 0, "num_gpus": 1}] * int(resources["GPU"])
        if info["NodeID"] in cpu_node_ids:
            # A trial on the CPU reserves only memory.
            requests.append({"num_cpus": resources.get("CPU", 0), "memory": resources.get("memory", 0)})
        selector = {NODE_ID_LABEL: info["NodeID"]}
        actors += [actor_class.options(label_selector=selector, **request).remote() for request in requests]
    devices = fetch_ready_results({index: actor.get_device.remote() for index, actor in enumerate(actors)})
    return {device: actors[index] for index, device in devices.items()}


def _count_devices(*, is_gpu: bool) -> int:
    """Return the number of GPUs in the cluster, or else that of the nodes with a CPU."""
    resources = [info["Resources"] for info in list_live_nodes()]
    return sum(int(entry.get("GPU", 0)) if is_gpu else bool(entry.get("CPU")) for entry in resources)
