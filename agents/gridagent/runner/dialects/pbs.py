"""What the MOM of Torque or PBS Pro gives a job."""

import os
from collections.abc import Mapping

from gridagent.journal import Setup
from gridagent.runner.dialects.foreign import Foreign, count_in
from gridagent.runner.rsh import hosts
from gridconsole.protocol import Task

_PBSDSH = r"""#!/bin/bash -p
refuse() { echo "pbsdsh: $1" >&2; exit 255; }
copies= only= host= one_each= in_turn=
while getopts :c:n:h:usov option; do
    case $option in
        c) copies=$OPTARG ;;
        n) only=$OPTARG ;;
        h) host=$OPTARG ;;
        u) one_each=1 ;;
        s) in_turn=1 ;;
        o | v) ;;
        *) refuse "-$OPTARG is not supported, or lacks its value" ;;
    esac
done
shift $((OPTIND - 1))
[[ $# -gt 0 && $copies$only != *[!0-9]* ]] ||
    refuse 'usage: pbsdsh [-c COPIES | -n INDEX | -h NODE | -u] [-s] [--] PROGRAM [ARGUMENTS]'

nodes=($(<"$GRID_DIALECT_FOLDER/nodes")) chosen=() pids=() worst=0 last=
for ((index = 0; index < 10#${copies:-${#nodes[@]}}; index++)); do
    node=${nodes[index % ${#nodes[@]}]}
    [[ $one_each$host && $node = "$last" ]] && continue
    last=$node
    [[ ${host:-$node} = "$node" && $((10#${only:-$index})) = "$index" ]] && chosen+=("$index")
done
[[ ${#chosen[@]} -gt 0 ]] || refuse 'the job has no such node'

start() {
    local index=$1
    shift
    [[ $GRID_RSH ]] || PBS_VNODENUM=$index PBS_TASKNUM=$((index + 2)) exec "$@" </dev/null
    exec "$GRID_RSH" -n "${nodes[index % ${#nodes[@]}]}" \
        "PBS_VNODENUM=$index PBS_TASKNUM=$((index + 2)) exec $(printf '%q ' "$@")"
}
collect() { wait "$1"; code=$?; worst=$((code > worst ? code : worst)); }
for index in "${chosen[@]}"; do
    start "$index" "$@" &
    if [[ $in_turn ]]; then collect $!; else pids+=($!); fi
done
for pid in "${pids[@]}"; do collect "$pid"; done
exit $worst
"""


class Pbs(Foreign):
    programs = {"pbsdsh": _PBSDSH}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        work = self._work
        # The file is handed to mpirun, which on a lone node has no way to reach it under any other name.
        names = hosts.names_for_mpi(work.gang) if work.gang else [os.uname().nodename]
        asked = min(count_in(work.env, "PBS_NUM_PPN"), 16 * work.cpus)
        ranks = [asked or host.cpus for host in self._hosts]
        self._offer_to_mpi(names, ranks)
        lines = [f"{name}\n" * count for name, count in zip(names, ranks, strict=True)]
        self._defaults |= {"NCPUS": str(work.cpus), "PBS_NP": str(sum(ranks)), "PBS_NUM_PPN": str(ranks[0])}
        self._variables |= {
            "PBS_ENVIRONMENT": "PBS_BATCH",
            "ENVIRONMENT": "BATCH",
            "PBS_NODEFILE": self._write("nodes", "".join(lines)),
            "PBS_NUM_NODES": str(len(names)),
            "PBS_NODENUM": str(self._position),
            "PBS_VNODENUM": str(sum(ranks[: self._position])),
            "PBS_TASKNUM": "1",
            "PBS_QUEUE": work.queue or "default",
        }
        if work.time_limit_s:
            self._variables["PBS_WALLTIME"] = str(work.time_limit_s)
        if work.gpus:
            gpus = [f"{name}-gpu{index}\n" for name in names for index in range(len(work.gpus))]
            self._variables["PBS_GPUFILE"] = self._write("gpus", "".join(gpus))

    def _variables_of(self, task: Task, given: Mapping[str, str]) -> dict[str, str]:
        return {"PBS_JOBDIR": given["PWD"]}
