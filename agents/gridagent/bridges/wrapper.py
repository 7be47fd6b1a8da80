"""The script that another scheduler runs for one of our jobs.

Whatever a user typed is inside a quoted word that fits on one line, so it is neither shell syntax nor a directive.
"""

import re
from collections.abc import Callable, Mapping, Sequence

from gridagent.bridges.job_folder import JobFolder
from gridconsole.bridge_protocol import Submission
from gridconsole.formats.placeholders import translate

_NEEDS_ESCAPE = re.compile(r"[\\'\x00-\x1f\x7f]")
# Bash would do arithmetic on the values of these, and arithmetic can run commands.
_ARITHMETIC = "BASHPID|HISTCMD|MAILCHECK|OPTIND|S?RANDOM|SECONDS|GRID_TASK_INDEX"
_VARIABLE = re.compile(f"(?!(?:{_ARITHMETIC})$)[A-Za-z_][A-Za-z0-9_]*")
_LATER = {"task": "GRID_TASK_INDEX", "attempt": "GRID_ATTEMPT", "node": "GRID_NODE", "run": "$"}


def _quoted(text: str) -> str:
    return "$'" + _NEEDS_ESCAPE.sub(lambda found: f"\\x{ord(found[0]):02x}", text) + "'"


def known_now(job: Submission, folder: JobFolder) -> dict[str, object]:
    return {"job": job.id, "name": job.name, "user": folder.account.name, "scratch": folder.path}


def wrapper(job: Submission, folder: JobFolder, index: str, attempt: str) -> bytes:
    """`index` and `attempt` are shell text that gives those of the running task."""
    known = known_now(job, folder)

    def word(text: str) -> str:
        if not job.staging.placeholders:
            return _quoted(text)
        return translate(text, known, _quoted, _expansion) or "''"

    def exports(variables: Mapping[str, str]) -> list[str]:
        # Bash complains of the few names that it keeps for itself.
        return [f"export {name}={word(value)} 2>&-" for name, value in variables.items() if _VARIABLE.fullmatch(name)]

    def start(command: Sequence[str]) -> str:
        return f"exec -- {' '.join(map(word, command))}"

    lines = [
        "#!/bin/bash",
        f"export GRID_JOB_ID={job.id} GRID_TASK_INDEX={index} GRID_ATTEMPT={attempt} GRID_CPUS={job.cpus}",
        'export GRID_NODE="${SLURMD_NODENAME:-$HOSTNAME}" PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}"',
        *exports({"HOME": folder.account.home or "/", "USER": folder.account.name, "LOGNAME": folder.account.name}),
        *exports({"GRID_MEMORY_MB": str(job.memory_mb)} if job.memory_mb else {}),
        f"umask {0o022 if job.umask is None else job.umask:03o}",
        *exports(job.env),
    ]
    for position, (first, group) in enumerate(reversed(job.groups)):
        own = [":", *exports(group.env or {}), *([start(group.command)] if group.command else [])]
        lines += [f"{'elif' if position else 'if'} ((GRID_TASK_INDEX >= {first})); then", *own]
    lines += ["fi"] * bool(job.groups)
    lines.append(start(job.command) if job.command else _script(job, word))
    return "\n".join([*lines, ""]).encode()


def _expansion(name: str, width: int) -> str:
    variable = f'"${{{_LATER[name]}}}"'
    return f'"$(printf %0{width}d {variable})"' if width and name != "node" else variable


def _script(job: Submission, word: Callable[[str], str]) -> str:
    """From a file that has no name left to clean up. It is not a pipe, since a script may read itself."""
    first_line = job.script.partition("\n")[0]
    interpreter = first_line[2:].strip().split(None, 1) if first_line.startswith("#!") else []
    words = [*map(_quoted, interpreter or ["/bin/bash"]), "/proc/$$/fd/$_held", *map(word, job.staging.arguments)]
    return (
        '_file=$(command -p mktemp 2>&- || TMPDIR=/tmp command -p mktemp) && exec {_held}<"$_file" || exit\n'
        f'printf %s {_quoted(job.script)} >"$_file" && command -p rm "$_file" && exec -- {" ".join(words)}'
    )
