"""What a job that was written for Slurm, PBS or HTCondor expects to find around it on the node.

    dialect = dialect_for(setup)                          # Once for a claim, as the job's account. May raise OSError.
    environment = dialect.environment(task, environment)  # Last of all, for a task and for commands from other nodes.
    argv = dialect.command(interpreter, script_path) + arguments  # Only for a script.

Its files are in the folder `dialect` of the claim's scratch, and go with that. Its programs are shell scripts, because
a job's account may be unable to read this Python.
"""

from gridagent.journal import Setup
from gridagent.runner.dialects.base import Dialect
from gridagent.runner.dialects.htcondor import HTCondor
from gridagent.runner.dialects.pbs import Pbs
from gridagent.runner.dialects.slurm import Slurm

__all__ = ["Dialect", "dialect_for"]

_DIALECTS: dict[str, type[Dialect]] = {"htcondor": HTCondor, "pbs": Pbs, "slurm": Slurm}


def dialect_for(setup: Setup) -> Dialect:
    """That of a job with no dialect changes nothing and costs nothing."""
    name = setup.work.staging.dialect if setup.work.staging else ""
    return _DIALECTS.get(name, Dialect)(setup)
