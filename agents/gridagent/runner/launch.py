"""Starting a task: its folder, its environment and its process."""

import errno
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from typing import Any, Protocol

from gridagent.journal import Setup
from gridagent.platforms import host
from gridagent.runner.identity import CannotStart, Identity
from gridagent.runner.rsh import hosts
from gridconsole.protocol import Task

if sys.platform != "win32":
    from gridagent.runner import containers

    # Python ignores the first two, and `nohup` or a background shell the others; a child would inherit that.
    _RESET_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)

SCRATCH_VARIABLE = "GRID_SCRATCH"
GPUS_VARIABLE = "CUDA_VISIBLE_DEVICES"


class Customs(Protocol):
    """What a job's dialect changes."""

    def environment(self, task: Task, given: dict[str, str]) -> dict[str, str]: ...

    def command(self, interpreter: list[str], script: str) -> list[str]: ...


def scratch_of(claim_scratch: str, task: Task) -> str:
    return f"{claim_scratch}{os.sep}{task.attempt}"


class Launcher:
    def __init__(
        self, setup: Setup, identity: Identity, dialect: Customs | None = None, arguments: Sequence[str] = ()
    ) -> None:
        work = self._work = setup.work
        self._scratch = setup.scratch
        self._identity = identity
        self._dialect = dialect
        self._environment = {
            **self._login_variables(),
            "PYTHONUNBUFFERED": "1",
            "OMP_NUM_THREADS": str(work.cpus),
            **(hosts.DEFAULTS if work.gang else {}),
            **work.env,
            "GRID_JOB_ID": str(work.job_id),
            "GRID_NODE": setup.node_name,
            "GRID_CPUS": str(work.cpus),
            "GRID_MEMORY_MB": str(work.memory_mb),
            GPUS_VARIABLE: ",".join(work.gpus),
        }
        if work.gang:
            self._environment |= hosts.variables(work.gang, setup.scratch, self._environment["PATH"])
            self._environment["SHELL"] = _shell()  # Open MPI writes its commands for this, if the account has none.
        os.environ["PATH"] = self._environment["PATH"]  # posix_spawnp searches the caller's PATH, not the child's.
        self._argv = work.command or [*self._install_script(), *arguments]
        self._setup = setup
        self._environment_note = "" if setup.container else self._check_python_environment()

    def _login_variables(self) -> dict[str, str]:
        name, home = self._identity.name, {"HOME": self._identity.home} if self._identity.home else {}
        return {"PATH": host.DEFAULT_PATH, "LANG": "C.UTF-8", "USER": name, "LOGNAME": name, **home}

    def _check_python_environment(self) -> str:
        """A search of PATH passes silently over what it cannot run, and would find the system's Python instead."""
        for folder in filter(None, map(self._environment.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))):
            python = os.path.join(folder, "bin", "python")
            if (os.path.lexists(python) or not os.access(folder, os.X_OK)) and not os.access(python, os.X_OK):
                return self._passed_over(python)
        for folder in self._environment["PATH"].split(":"):
            if os.access(program := os.path.join(folder, self._argv[0]), os.X_OK):
                break
            if "/" not in self._argv[0] and os.path.islink(program):
                return self._passed_over(program)
        return ""

    def _passed_over(self, program: str) -> str:
        return (
            f"{program} is not used, because the account {self._identity.name} cannot reach "
            f"{os.path.realpath(program)} on this node."
        )

    def _install_script(self) -> list[str]:
        """The interpreter is named here, not left to the kernel, because scratch may be mounted noexec."""
        path = os.path.join(self._scratch, "script")
        with open(path, "wb") as file:
            file.write(self._work.script.encode())
        first_line = self._work.script.partition("\n")[0]
        interpreter = first_line[2:].strip().split(None, 1) if first_line.startswith("#!") else []
        interpreter = interpreter or ["/bin/sh" if self._work.image else _shell()]
        return self._dialect.command(interpreter, path) if self._dialect else [*interpreter, path]

    def _scratch_of(self, task: Task) -> str:
        return scratch_of(self._scratch, task)

    def add_variables(self, variables: dict[str, str]) -> None:
        self._environment |= variables

    def enter(self, task: Task) -> tuple[str, str]:
        """Makes the task's scratch folder and enters its working folder. Returns that, and anything worth saying."""
        folder, note = self._enter_folder(task)
        return folder, f"{note} {self._environment_note}".strip()

    def _enter_folder(self, task: Task) -> tuple[str, str]:
        scratch, wanted, name = self._scratch_of(task), self._work.cwd, self._identity.name
        try:
            os.mkdir(scratch, 0o700)
            os.chdir(scratch)
        except OSError as error:
            raise CannotStart(f"Cannot make the scratch folder {scratch}: {error.strerror}.") from None
        if not wanted:
            return scratch, ""
        try:
            self._change_to(wanted)
        except OSError as error:
            cause = f"{name} cannot enter {wanted} on this node ({error.strerror})"
            if self._work.cwd_required:
                raise CannotStart(f"The account {cause}.") from None
            return scratch, f"Ran in a scratch folder, which is deleted afterwards, because the account {cause}."
        if os.access(".", os.W_OK):
            return wanted, ""
        return wanted, f"The account {name} cannot write in {wanted}. An admin can map you to an account that can."

    def _change_to(self, folder: str) -> None:
        os.chdir(folder)

    def _environment_of(self, task: Task, folder: str) -> dict[str, str]:
        scratch = self._scratch_of(task)
        environment = {
            "HOME": scratch,
            "TMPDIR": scratch,
            **self._environment,
            "PWD": folder,
            SCRATCH_VARIABLE: scratch,
            "GRID_TASK_INDEX": str(task.index),
            "GRID_ATTEMPT": str(task.number),
        }
        if self._dialect:
            environment = self._dialect.environment(task, environment)
            os.environ["PATH"] = environment["PATH"]
        return environment

    def spawn_remote(self, task: Task, folder: str, command: bytes, streams: Sequence[int]) -> int:
        """Starts a shell command that another of the task's nodes has asked for."""
        defaults = hosts.remote_defaults(self._scratch_of(task))
        return os.posix_spawn(
            _shell(),
            [_shell().encode(), b"-c", command],
            {**defaults, **self._environment_of(task, folder)},
            file_actions=[(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(streams)],
            setpgroup=0,
            setsigdef=_RESET_SIGNALS,
        )

    def spawn(self, task: Task, folder: str, stdout: int, stderr: int, stdin: int | None = None) -> int:
        actions = [(os.POSIX_SPAWN_DUP2, stdout, 1), (os.POSIX_SPAWN_DUP2, stderr, 2)]
        if stdin is not None:
            actions.append((os.POSIX_SPAWN_DUP2, stdin, 0))
        argv, environment = self._argv, self._environment_of(task, folder)
        if self._setup.container:
            argv, environment = containers.wrap(self._setup, self._identity, argv, environment)
        return self._spawn(argv, environment, folder, file_actions=actions, setpgroup=0)

    def spawn_attached(
        self, task: Task, folder: str, command: list[str], variables: dict[str, str], streams: str | Sequence[int]
    ) -> int:
        """Starts a caller's command or, if that is empty, the task's own. `streams` may be a terminal's path."""
        argv, environment = command or self._argv, self._environment_of(task, folder) | variables
        if self._setup.container and command:
            argv, environment = containers.enter(argv, variables)
        elif self._setup.container:
            is_terminal = isinstance(streams, str)
            argv, environment = containers.wrap(self._setup, self._identity, argv, environment, is_terminal)
        actions: list[tuple[Any, ...]] = []
        if isinstance(streams, str):  # A session's leader that opens a terminal is then controlled by it.
            actions, streams = [(os.POSIX_SPAWN_OPEN, 0, streams, os.O_RDWR, 0)], (0, 0, 0)
        actions += [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(streams) if source != target]
        return self._spawn(argv, environment, folder, file_actions=actions, setsid=True)

    def _spawn(self, argv: list[str], environment: dict[str, str], folder: str, **options: Any) -> int:
        try:
            return os.posix_spawnp(argv[0], argv, environment, setsigdef=_RESET_SIGNALS, **options)
        except OSError as error:
            raise CannotStart(f"Cannot start {argv[0][:200]!r}: {self._cause(error, argv[0], folder)}.") from None

    def _cause(self, error: OSError, program: str, folder: str) -> str:
        if error.errno == errno.ENOENT:
            if shutil.which(program):
                return "the interpreter on its first line is missing, or that line ends in a Windows line break"
            if "/" in program:
                return "there is no such file on this node" + ("" if program.startswith("/") else f" in {folder}")
            if " " in program:
                return "no program has that whole name. Give each argument separately, or use sh -c"
            hint = f". To run the file in this folder, write ./{program}" if os.path.isfile(program) else ""
            return f"no such program is on the job's PATH on this node{hint}"
        if error.errno == errno.EACCES:
            return self._why_denied(program)
        if error.errno == errno.ENOEXEC:
            return "it is not a program for this machine, nor a script that starts with #!"
        return error.strerror or str(error)

    def _why_denied(self, program: str) -> str:
        if os.path.isdir(program):
            return "it is a folder"
        if "/" not in program:
            return f"no such program is in the folders on the job's PATH that the account {self._identity.name} can use"
        return f"permission denied. It is not executable, or the account {self._identity.name} cannot reach it"


def clean_up(claim_scratch: str, task: Task) -> None:
    try:
        os.rmdir(scratch_of(claim_scratch, task))
    except OSError:
        host.remove_tree(scratch_of(claim_scratch, task))


def _shell() -> str:
    return "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
