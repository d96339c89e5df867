"""A fake nvidia-smi."""

H100_FIELDS = {
    "memory.total": 81559,
    "compute_mode": "Default",
    "driver_version": "580.95.05",
    "compute_cap": "9.0",
}


def write_nvidia_smi(directory, *gpus):
    """Write an nvidia-smi that lists one GPU per dict of changes to `H100_FIELDS`, and return its path.

    A `compute_cap` of None simulates an old driver, which rejects that field.
    """
    lines = ["#!/bin/sh"]
    for index, changes in enumerate(gpus):
        values = [index, f"GPU-{index}", *(H100_FIELDS | changes).values()]
        if values[-1] is None:
            lines.append('case "$1" in *compute_cap*) exit 2;; esac')
            values.pop()
        lines.append(f"echo '{', '.join(map(str, values))}'")
    path = directory / "nvidia-smi"
    path.write_text("\n".join(lines) + "\n")
    path.chmod(0o755)
    return path
