"""One of our jobs as a submit description. A user's text is escaped, so that it is neither a macro nor a command."""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from gridagent.bridges.htcondor.jobs import TAG
from gridagent.bridges.job_folder import JobFolder
from gridagent.bridges.programs import Failed
from gridagent.bridges.wrapper import known_now, wrapper
from gridconsole import classad
from gridconsole.bridge_protocol import Submission, Submit
from gridconsole.formats.indices import count_of, parse_indices
from gridconsole.formats.placeholders import fill, translate
from gridconsole.protocol import Input, OutputFile, Variant

_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f]|\$\$\(|\\$|^\s|\s$")
_ATTEMPT = r"""$(($(command -p sed -n 's/^NumJobStarts = \([0-9]*\)$/\1/p' "$_CONDOR_JOB_AD") + 1))"""
_HELD_AT_TIME_LIMIT = "JobStatus == 5 && HoldReasonCode =?= 47"


class Description(NamedTuple):
    commands: dict[str, str]
    tasks: int
    items: list[dict[str, str]]  # One for each task, if their files differ.


def _plain(text: str) -> str:
    if _UNWRITABLE.search(text):
        raise Failed(f"HTCondor has no way to write {text[:80]!r}.")
    return text.replace("$", "$(DOLLAR)")


def _expression(text: str) -> str:
    try:
        return text and classad.in_old_syntax(text)
    except ValueError as error:
        raise Failed(f"{error}.") from None


def _string(text: str) -> str:
    """For a name, in which what HTCondor cannot write is changed a little."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    return _expression(classad.literal(re.sub(r'\\(?="|$)', "/", printable).replace("$$(", "$ $(")))


def _listed(paths: Iterable[str]) -> str:
    paths = list(paths)
    if bad := next((each for each in paths if re.search('[,;="]', each)), None):
        raise Failed(f"HTCondor cannot transfer a file named {bad[:80]!r}.")
    return ", ".join(dict.fromkeys(paths))


def _joined(operator: str, *parts: object) -> str:
    return f" {operator} ".join(f"({part})" for part in parts if part)


def describe(order: Submit, folder: JobFolder) -> Description:
    job, staging = order.job, order.job.staging
    results_to = fill(staging.results_to, known_now(job, folder))
    start = folder.cwd or (results_to if results_to and folder.can_enter(results_to) else folder.path)
    gpu_model = re.sub(r"\W", ".", job.gpu_model)
    commands = {
        **{f"MY.{name}": _expression(text) for name, text in job.attributes.items()},
        "executable": _plain(folder.write("job.sh", wrapper(job, folder, "$1", _ATTEMPT), executable=True)),
        "arguments": "$(Process)",
        "initialdir": _plain(start),
        "should_transfer_files": "IF_NEEDED" if folder.cwd else "YES",
        "stream_output": "true",
        "stream_error": "true",
        "request_cpus": job.cpus,
        "request_memory": job.memory_mb,
        "request_disk": job.disk_mb and f"{job.disk_mb}M",
        "request_gpus": job.gpus,
        "require_gpus": _joined(
            "&&",
            gpu_model and f'regexp("{gpu_model}", DeviceName, "i")',
            job.gpu_memory_mb and f"GlobalMemoryMb >= {job.gpu_memory_mb}",
        ),
        "requirements": _joined(
            "&&", _expression(job.requirements), job.start_after and f"time() >= {job.start_after:.0f}"
        ),
        "rank": _expression(job.rank),
        "allowed_execute_duration": job.time_limit_s,
        "periodic_hold": _expression(job.periodic_hold),
        "periodic_release": _expression(job.periodic_release),
        "periodic_remove": _joined(
            "||",
            _expression(job.periodic_remove),
            job.time_limit_s and _HELD_AT_TIME_LIMIT,
            not job.rerunnable and "JobStatus == 1 && NumJobStarts > 0",
        ),
        "max_retries": job.retries,
        "max_materialize": job.max_running,
        "priority": job.priority,
        "hold": job.hold and "true",
        "accounting_group": _plain(job.project),
        "concurrency_limits": _plain(",".join(f"{name}:{count}" for name, count in job.resources.items())),
        "MY.JobBatchName": _string(job.name or f"gridconsole-{job.id}"),
        f"MY.{TAG}": _string(order.tag),
    }
    given = {name: str(value) for name, value in commands.items() if value}
    count = count_of(parse_indices(job.indices or "0"))
    if not any(_has_own_files(group) for _, group in job.groups):
        return Description(given | {name: it for name, it in _files(job, Variant(), folder).items() if it}, count, [])
    firsts = [first for first, _ in job.groups]
    items = [_files(job, job.groups[bisect_right(firsts, index) - 1][1], folder, index) for index in range(count)]
    used = [name for name in items[0] if any(item[name] for item in items)]
    commands_of_items = {name: f"$(own_{name})" for name in used}
    return Description(given | commands_of_items, count, [{f"own_{name}": it[name] for name in used} for it in items])


def _has_own_files(group: Variant) -> bool:
    return any(each is not None for each in (group.stdin, group.stdout, group.stderr, group.inputs, group.outputs))


def _files(job: Submission, group: Variant, folder: JobFolder, index: int | None = None) -> dict[str, str]:
    staging, known = job.staging, known_now(job, folder) | {"attempt": 1, "node": "node"}
    known |= {} if index is None else {"task": index, "run": index}

    def path(text: str) -> str:
        _plain(fill(text, known))
        return translate(text, known, lambda part: part.replace("$", "$(DOLLAR)"), _index_macro)

    def own(name: str) -> str:
        return str(getattr(staging, name) if getattr(group, name) is None else getattr(group, name))

    usual = posixpath.join(folder.path, "%{task}" if job.indices else "job")
    inputs: list[Input] = [] if folder.cwd else [*staging.inputs, *(group.inputs or ())]
    outputs: list[OutputFile] = [] if folder.cwd else staging.outputs if group.outputs is None else group.outputs
    stdin = own("stdin")
    # A folder that is sent whole keeps the paths inside it.
    sent = (posixpath.join(folder.path, each.path.partition("/")[0]) for each in inputs)
    renamed = (f"{_listed([path(posixpath.basename(it.path))])}={_listed([path(it.to)])}" for it in outputs if it.to)
    remaps = ";".join(renamed)
    # HTCondor takes no patterns. Without a list, it brings back every new file.
    keeps_all = staging.keep_changed or any(re.search(r"[*?[]", each.path) for each in outputs)
    return {
        "input": path(posixpath.join(folder.path, stdin) if any(each.path == stdin for each in inputs) else stdin),
        "output": path(own("stdout") or f"{usual}.out"),
        "error": path(own("stderr") or f"{usual}.err"),
        "transfer_input_files": _listed(_plain(each) for each in sent),
        "transfer_output_files": "" if keeps_all else _listed(path(each.path) for each in outputs),
        "transfer_output_remaps": remaps and f'"{remaps}"',
    }


def _index_macro(name: str, width: int) -> str:
    return f"$INT(Process,%0{width}d)" if width else "$(Process)"
