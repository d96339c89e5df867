#!/usr/bin/env bash
# Starts Ray on the nodes of a Slurm job and runs one rayimb command on it.
#
#   source .venv/bin/activate
#   sbatch cluster/slurm.sbatch tune data.csv --target y --out runs/first --storage "$PWD/checkpoints"
#
# The environment and the working directory must be on a file system that all nodes share.
# Options passed to sbatch, such as --nodes=4 or --partition=gpu, override those below.
# The job survives the loss of any node but the first. A requeued job resumes its run.
#
#SBATCH --job-name=rayimb
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=2
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if (($# == 0)); then
  echo "Pass a rayimb command, as in: sbatch cluster/slurm.sbatch tune data.csv --target y --out runs/first" >&2
  exit 2
fi

# `tune` and `compare` reject an existing run, so a requeued job must call `resume` instead.
if [[ $1 == tune || $1 == compare ]]; then
  run_directory='' config_path='' output_options=() arguments=("$@")
  while (($#)); do
    [[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
    case $1 in
      --out) run_directory=${2-} ;;
      --config) config_path=${2-} ;;
      # A run does not store these options.
      --mlflow-uri) output_options+=("$1" "${2-}") ;;
      --dashboard | --json | --verbose) output_options+=("$1") ;;
    esac
    shift
  done
  if [[ -z $run_directory && -n $config_path ]]; then
    run_directory=$(python -c 'import os, sys; from rayimb.config.parsers import read_config
print(os.path.expanduser(read_config(sys.argv[1]).get("out") or ""))' "$config_path")
  fi
  run_directory=${run_directory:-runs/slurm-$SLURM_JOB_ID}
  if ((${SLURM_RESTART_COUNT:-0})) && [[ -e $run_directory/run.json ]]; then
    set -- resume "$run_directory" "${output_options[@]}"
  else
    set -- "${arguments[0]}" --out "$run_directory" "${arguments[@]:1}"
  fi
fi

# Other users can reach these nodes, so the cluster requires a new token.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0

# This script runs on the first node, which becomes the head. Two jobs may share a node, so the
# ports are derived from the job id.
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 5000 * 2))
address=${nodes[0]}:$port

# Ray would size itself from the whole node, and exceed the job's limit. Slurm's unit is MiB, and 0 is no limit.
memory_bytes=$((${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))} * 2 ** 20))
memory_options=()
if ((memory_bytes)); then
  memory_options=(--object-store-memory=$((memory_bytes * 3 / 10)) --memory=$((memory_bytes * 7 / 10)))
fi

step_pids=()
start_node() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${memory_options[@]}" --temp-dir="/tmp/ray-$SLURM_JOB_ID" \
    --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 "${@:2}" &
  step_pids+=($!)
}
trap 'kill "${step_pids[@]}" 2>/dev/null || true' EXIT

wait_for_nodes() {
  timeout 600 python - "$address" "$1" <<'PYTHON'
import sys
import time

from rayimb.backend.cluster.connection import connect_cluster
from rayimb.errors import InputError

while True:
    try:
        with connect_cluster(sys.argv[1]) as cluster:
            if len(cluster.nodes) >= int(sys.argv[2]):
                break
    except InputError as error:
        print(f"Waiting for Ray: {error}", file=sys.stderr)
    time.sleep(3)
PYTHON
}

start_node "${nodes[0]}" --head --port="$port" --ray-client-server-port=$((port + 1)) --include-dashboard=false
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
  start_node "$node" --address="$address"
done
wait_for_nodes "${#nodes[@]}"

# Slurm signals this script two minutes before the time limit. Forwarding the signal lets rayimb stop cleanly.
RAY_ADDRESS=$address rayimb "$@" &
driver_pid=$!
trap 'kill -TERM "$driver_pid"; wait "$driver_pid"; exit' TERM
wait "$driver_pid"
