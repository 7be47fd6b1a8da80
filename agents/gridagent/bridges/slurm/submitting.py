"""One of our jobs as a call of sbatch. Each value is one argument, joined to its option by `=`."""

import posixpath
import re
import shutil
import time
from collections.abc import Iterator

from gridagent.bridges import programs
from gridagent.bridges.job_folder import JobFolder
from gridagent.bridges.programs import Failed, Unanswered
from gridagent.bridges.wrapper import known_now, wrapper
from gridconsole.bridge_protocol import Submission, Submit
from gridconsole.formats.placeholders import fill, translate

_CONDITIONS = {"succeeded": "afterok", "failed": "afternotok", "ended": "afterany", "started": "after"}
_IN_FOLDER = 'cd -- "$1" && shift && exec "$@"'  # For SLURM_SUBMIT_DIR, and with the user's own rights.
# After any of these, slurmctld may have taken the job all the same.
_NO_ANSWER = re.compile("timed out|zero bytes|message (?:send|receive) failure|connection reset|broken pipe", re.I)


def submit(order: Submit, folder: JobFolder, timeout_s: float) -> str:
    job, is_own = order.job, order.job.left_to_script is not None
    if is_own:
        script = (job.script if job.script.startswith("#!") else f"#!/bin/bash\n{job.script}").encode()
    else:
        script = wrapper(job, folder, "${SLURM_ARRAY_TASK_ID:-0}", "$((SLURM_RESTART_COUNT + 1))")
    command = [
        *("/bin/sh", "-c", _IN_FOLDER, "sh", folder.cwd or folder.path),
        *(shutil.which("sbatch") or "sbatch", "--parsable", f"--comment={order.tag}"),
        *(option for field, option in options(job, folder) if field not in (job.left_to_script or ())),
        *(["--"] if is_own else ["--ignore-pbs", "--"]),
        *(folder.write("job.sh", script), *(job.staging.arguments if is_own else ())),
    ]
    try:  # Not --export-file, which leaves out sbatch's own variables, and so spoils %x in a file's name.
        said = programs.run(
            command, timeout_s, account=folder.account, env=_carried(job) if is_own else {}, name="sbatch"
        )
    except Failed as error:
        raise (Unanswered(str(error)) if _NO_ANSWER.search(str(error)) else error) from None
    if not (found := re.search(rb"^([0-9]+)(?:;\S+)?$", said.stdout, re.MULTILINE)):
        raise Unanswered(f"sbatch gave no job id: {programs.complaint(said.stdout + said.stderr)}")
    return found[1].decode()


def _carried(job: Submission) -> dict[str, str]:
    """Without the variables that stand in for Slurm's in a native pool, or that sbatch would take for options."""
    own = {name: fill(value, {}) for name, value in job.env.items() if not name.startswith(("SLURM_", "SLURMD_"))}
    return programs.without_steering(own) | {"GRID_JOB_ID": str(job.id)}


def file_patterns(job: Submission, folder: JobFolder) -> tuple[str, str, str]:
    """Of its input, output and errors."""
    letters = {"task": "a" if job.indices else "t", "node": "N", "run": "j", "attempt": "j"}

    def pattern(path: str) -> str:
        known = known_now(job, folder)
        if "\\" in fill(path, known):
            raise Failed("Slurm cannot use a file whose name has a backslash.")
        return translate(
            path, known, lambda text: text.replace("%", "%%"), lambda name, width: f"%{width or ''}{letters[name]}"
        )

    staging, usual = job.staging, posixpath.join(folder.path, "%{task}" if job.indices else "job")
    stdout, stderr = staging.stdout or f"{usual}.out", staging.stderr or f"{usual}.err"
    return pattern(staging.stdin), pattern(stdout), pattern(stderr)


def options(job: Submission, folder: JobFolder) -> Iterator[tuple[str, str]]:
    """Each with the field that it comes from."""
    stdin, stdout, stderr = file_patterns(job, folder)
    gpus = f"gpu:{job.gpu_model}:{job.gpus}" if job.gpu_model else f"gpu:{job.gpus}"
    warning = job.staging.time_warning
    valued = [
        ("name", "job-name", job.name or f"gridconsole-{job.id}"),
        ("cwd", "chdir", folder.cwd or folder.path),
        ("queue", "partition", job.queue),
        ("project", "account", job.project),
        ("indices", "array", job.indices and job.indices + (f"%{job.max_running}" if job.max_running else "")),
        ("cpus", "nodes", job.nodes),
        ("cpus", "ntasks", job.nodes),
        ("cpus", "ntasks-per-node", 1),
        ("cpus", "cpus-per-task", job.cpus),
        ("memory_mb", "mem", job.memory_mb and f"{job.memory_mb}M"),
        ("disk_mb", "tmp", job.disk_mb and f"{job.disk_mb}M"),
        ("gpus", "gres", job.gpus and gpus),
        ("time_limit_s", "time", job.time_limit_s and -(-job.time_limit_s // 60)),
        ("priority", "nice", -job.priority),
        ("resources", "licenses", ",".join(f"{name}:{count}" for name, count in job.resources.items())),
        ("start_after", "begin", job.start_after and f"now+{max(0, int(job.start_after - time.time()))}"),
        ("after", "dependency", _dependency(job)),
        ("after", "kill-on-invalid-dep", job.cancel_if_stranded and "yes"),
        ("stdin", "input", stdin),
        ("stdout", "output", stdout),
        ("stdout", "error", stderr),
        ("append", "open-mode", job.staging.append and "append"),
        (
            "time_warning",
            "signal",
            warning and f"{'B:' * (warning.to == 'command')}{warning.signal}@{warning.before_s}",
        ),
    ]
    yield from ((field, f"--{name}={value}") for field, name, value in valued if value)
    flags = [("hold", "hold", job.hold), ("exclusive", "exclusive", job.exclusive)]
    flags.append(("rerunnable", "no-requeue", not job.rerunnable))
    yield from ((field, f"--{name}") for field, name, is_set in flags if is_set)


def _dependency(job: Submission) -> str:
    terms = (
        f"{'aftercorr' if each.by_task else _CONDITIONS[each.when]}:{each.key}"
        + ("" if each.task is None else f"_{each.task}")
        for each in job.after
    )
    return ("?" if job.after_any else ",").join(terms)
