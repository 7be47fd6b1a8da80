"""What slurmd gives a batch script."""

import itertools
import os
import shlex
import time
from collections.abc import Mapping, Sequence

from gridagent.journal import Setup
from gridagent.runner.dialects import scontrol, srun, step
from gridagent.runner.dialects.foreign import Foreign, count_in
from gridagent.runner.rsh import hosts
from gridconsole.protocol import Task


def folded(counts: Sequence[int]) -> str:
    """As `4(x2),3`."""
    runs = [(count, len(list(same))) for count, same in itertools.groupby(counts)]
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


class Slurm(Foreign):
    programs = {"srun": srun.TEXT, "scontrol": scontrol.TEXT}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        work, names, cpus = self._work, [host.name for host in self._hosts], [host.cpus for host in self._hosts]
        ranks = self._ranks_on_each_node()
        mpi_names = hosts.names_for_mpi(work.gang) if work.gang else ["localhost"]
        self._offer_to_mpi(mpi_names, ranks)
        os.makedirs(os.path.join(self._folder, "steps"), exist_ok=True)
        os.chmod(self._write("step", step.TEXT), 0o700)
        # In a file, so that a script that changes its variables does not change what it was given.
        facts: dict[str, Sequence[object]] = {"names": names, "mpi_names": mpi_names, "cpus": cpus}
        facts |= {"here": [self._position], "cores": setup.cores, "gpus": work.gpus}
        self._write("facts", "".join(f"{name}=({shlex.join(map(str, each))})\n" for name, each in facts.items()))
        self._defaults |= {"SLURM_CLUSTER_NAME": "gridconsole", "SLURM_JOB_NAME": work.name}
        self._variables |= {
            **dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), ",".join(names)),
            **dict.fromkeys(("SLURM_JOB_NUM_NODES", "SLURM_NNODES"), str(len(names))),
            **dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS"), "0"),
            "SLURMD_NODENAME": setup.node_name,
            "SLURM_NODEID": str(self._position),
            "SLURM_CPUS_ON_NODE": str(work.cpus),
            "SLURM_JOB_CPUS_PER_NODE": folded(cpus),
            "SLURM_TASKS_PER_NODE": folded(ranks),
            "SLURM_JOB_PARTITION": work.queue or "default",
            "SLURM_JOB_UID": str(os.getuid()),
            "SLURM_JOB_GID": str(os.getgid()),
            "ENVIRONMENT": "BATCH",
        }
        if work.project:
            self._variables["SLURM_JOB_ACCOUNT"] = work.project
        if "SLURM_MEM_PER_CPU" not in work.env:
            self._variables["SLURM_MEM_PER_NODE"] = str(work.memory_mb)
        if work.gpus:
            self._variables["SLURM_GPUS_ON_NODE"] = str(len(work.gpus))
            self._variables["SLURM_JOB_GPUS"] = ",".join(map(str, range(len(work.gpus))))
        if "OMP_NUM_THREADS" not in work.env and (threads := self._threads_of_a_rank()):
            self._variables["OMP_NUM_THREADS"] = str(threads)

    def _threads_of_a_rank(self) -> int:
        env = self._work.env
        return count_in(env, "SLURM_CPUS_PER_TASK") or int(count_in(env, "SLURM_NTASKS") > 1)

    def _ranks_on_each_node(self) -> list[int]:
        env, nodes = self._work.env, len(self._hosts)
        if total := count_in(env, "SLURM_NTASKS"):
            return [total // nodes + (position < total % nodes) for position in range(nodes)]
        each = count_in(env, "SLURM_NTASKS_PER_NODE")
        return [each or max(1, host.cpus // (count_in(env, "SLURM_CPUS_PER_TASK") or 1)) for host in self._hosts]

    def _variables_of(self, task: Task, given: Mapping[str, str]) -> dict[str, str]:
        work, now = self._work, int(time.time())
        variables = {"SLURM_JOB_USER": given.get("USER", ""), "SLURM_JOB_START_TIME": str(now)}
        variables["SLURM_JOB_WORK_DIR"] = given["PWD"]
        if work.time_limit_s:
            variables["SLURM_JOB_END_TIME"] = str(now + work.time_limit_s)
        if task.number > 1:
            variables["SLURM_RESTART_COUNT"] = str(task.number - 1)
        if task.number > 1 or (work.staging and work.staging.append):
            variables["SLURM_OPEN_MODE"] = "a"
        return variables
