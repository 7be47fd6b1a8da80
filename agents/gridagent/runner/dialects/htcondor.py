"""What HTCondor's starter gives a job."""

from collections.abc import Mapping

from gridagent.journal import Setup
from gridagent.runner.dialects.foreign import Foreign
from gridconsole.protocol import Task

# The starter's default list. Each library would otherwise start a thread for every core of the machine.
_THREAD_COUNTS = (
    *("CUBACORES", "GOMAXPROCS", "JULIA_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS", "OMP_THREAD_LIMIT"),
    *("OPENBLAS_NUM_THREADS", "PYTHON_CPU_COUNT", "ROOT_MAX_THREADS", "TF_LOOP_PARALLEL_ITERATIONS", "TF_NUM_THREADS"),
)


def _ad(**attributes: int | str) -> str:
    def literal(value: int | str) -> str:
        return str(value) if isinstance(value, int) else '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "".join(f"{name} = {literal(value)}\n" for name, value in attributes.items())


class HTCondor(Foreign):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        work = self._work
        machine = _ad(
            Machine=setup.node_name,
            Name=f"slot1@{setup.node_name}",
            Cpus=work.cpus,
            Memory=work.memory_mb,
            GPUs=len(work.gpus),
            AssignedGPUs=",".join(work.gpus),
        )
        self._defaults |= dict.fromkeys(_THREAD_COUNTS, str(work.cpus))
        self._variables |= {
            "BATCH_SYSTEM": "HTCondor",
            "_CONDOR_SLOT": "slot1",
            "_CONDOR_MACHINE_AD": self._write("machine.ad", machine),
            **({"_CONDOR_AssignedGPUs": ",".join(work.gpus)} if work.gpus else {}),
        }

    def _variables_of(self, task: Task, given: Mapping[str, str]) -> dict[str, str]:
        work, scratch = self._work, given["GRID_SCRATCH"]
        job = _ad(
            ClusterId=work.part_of or work.job_id,
            ProcId=task.index,
            Owner=work.account.user_name,
            NumJobStarts=task.number - 1,
            RequestCpus=work.cpus,
            RequestMemory=work.memory_mb,
            RequestGPUs=len(work.gpus),
        )
        return {
            **dict.fromkeys(("_CONDOR_SCRATCH_DIR", "TMP", "TEMP"), scratch),
            "_CONDOR_JOB_IWD": given["PWD"],
            "_CONDOR_JOB_AD": self._write("job.ad", job),  # A claim runs one task at a time.
        }
