"""What the three schedulers' dialects share: a folder of programs first on PATH, `module`, and MPI's host files."""

import os
import re
from collections.abc import Mapping, Sequence

from gridagent.journal import Setup
from gridagent.runner.dialects import prelude
from gridagent.runner.dialects.base import Dialect
from gridconsole.protocol import Host, Task

_BASH = "/bin/bash"
_OTHER_BOURNE_SHELLS = ("sh", "dash", "ksh", "zsh")  # They do not read BASH_ENV.
_LOGIN_OPTION = re.compile("--login|-[a-z]*l[a-z]*")

# Seeing SLURM_* or PBS_*, mpirun would ask that scheduler which nodes it has, and to start the ranks.
_MPI_WITHOUT_A_SCHEDULER = {
    **{f"{prefix}_MCA_{part}": "^slurm,tm" for prefix in ("OMPI", "PRTE") for part in ("ras", "plm", "ess")},
    "HYDRA_RMK": "user",
}
_MPI_DEFAULTS = {
    "HYDRA_LAUNCHER": "fork",  # A task with several nodes has another already.
    # A node that PBS_NODEFILE lists once would otherwise get a rank for each core of the machine.
    "OMPI_MCA_orte_set_default_slots": "1",
    "PRTE_MCA_prte_set_default_slots": "1",
    # It would count cores from the machine's first, not from the claim's.
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}


def count_in(variables: Mapping[str, str], name: str) -> int:
    """0 if it is not there, or is not a count."""
    text = variables.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else 0


class Foreign(Dialect):
    programs: Mapping[str, str] = {}

    def __init__(self, setup: Setup) -> None:
        work = self._work = setup.work
        self._hosts = work.gang.hosts if work.gang else [Host(setup.node_name, work.cpus)]
        self._position = work.gang.position if work.gang else 0
        self._folder = os.path.join(setup.scratch, "dialect")
        os.makedirs(os.path.join(self._folder, "bin"), 0o700, exist_ok=True)
        for name, text in self.programs.items():
            os.chmod(self._write(f"bin/{name}", text), 0o700)
        self._prelude = self._write("prelude", prelude.TEXT)
        self._write("after-login", prelude.AFTER_LOGIN)
        self._defaults: dict[str, str] = {}
        self._variables = {"GRID_DIALECT_FOLDER": self._folder}

    def _write(self, name: str, text: str) -> str:
        path = os.path.join(self._folder, name)
        with open(path, "wb") as file:
            file.write(text.encode())
        return path

    def _offer_to_mpi(self, names: Sequence[str], ranks: Sequence[int]) -> None:
        """A bare `mpirun` then starts as many ranks on each node as the job asked for, not one for each core."""
        lines = [(name, count) for name, count in zip(names, ranks, strict=True) if count]
        host_file = self._write("hosts", "".join(f"{name} slots={count}\n" for name, count in lines))
        self._defaults |= _MPI_DEFAULTS
        self._variables |= {
            **_MPI_WITHOUT_A_SCHEDULER,
            "OMPI_MCA_orte_default_hostfile": host_file,
            "PRTE_MCA_prte_default_hostfile": host_file,
            "HYDRA_HOST_FILE": self._write("hosts.hydra", "".join(f"{name}:{count}\n" for name, count in lines)),
        }

    def _variables_of(self, task: Task, given: Mapping[str, str]) -> dict[str, str]:
        return {}

    def environment(self, task: Task, given: dict[str, str]) -> dict[str, str]:
        return {
            **self._defaults,
            **given,
            **self._variables,
            **self._variables_of(task, given),
            "PATH": os.pathsep.join([os.path.join(self._folder, "bin"), given["PATH"]]),
            "BASH_ENV": self._prelude,
            prelude.OWN_BASH_ENV: given.get("BASH_ENV", ""),
        }

    def command(self, interpreter: list[str], script: str) -> list[str]:
        argv = [*interpreter, script]
        program, *options = map(os.path.basename, interpreter)
        shell = options[0] if program == "env" and options else program
        # A login's profile may point BASH_ENV elsewhere, as Lmod's does.
        if shell in _OTHER_BOURNE_SHELLS or (shell == "bash" and _LOGIN_OPTION.fullmatch(interpreter[-1])):
            argv = [*interpreter, "-c", '. "$GRID_DIALECT_FOLDER/prelude"; . "$0"', script]
        # As both Slurm and PBS do for a job that brings no environment.
        if "PATH" not in self._work.env and os.path.exists(_BASH):
            argv = [_BASH, "-c", '_grid_log_in; exec "$@"', "job", *argv]
        return argv
