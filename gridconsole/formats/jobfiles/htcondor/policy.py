"""When a task may start, how long it may run, and what happens when it ends."""

import functools
import posixpath
from datetime import UTC, datetime
from typing import Any

from gridconsole import classad
from gridconsole.formats import images
from gridconsole.formats.attributes import JOB_ATTRIBUTES, PERIODIC_ATTRIBUTES
from gridconsole.formats.jobfiles.batch import EVERY_END, MAX_PRIORITY
from gridconsole.formats.jobfiles.htcondor import expressions, late
from gridconsole.formats.jobfiles.htcondor.description import Description
from gridconsole.formats.jobfiles.htcondor.quoting import unquoted

MAX_RETRIES = 100
_IMPLIED_RETRIES = 2  # HTCondor's DEFAULT_JOB_MAX_RETRIES.
_LAST_MOMENT = 2**33
_NOTICES = {"never": (), "error": ("failed",), "complete": EVERY_END, "always": EVERY_END, "start": ()}
_SEEN_BY_PERIODIC = {name.lower() for name in (*JOB_ATTRIBUTES, *PERIODIC_ATTRIBUTES, "RequestDisk", "CurrentTime")}
_RUN_COUNTS = ("numjobstarts", "numjobcompletions", "jobruncount", "numshadowstarts")
_SUCCESS: classad.Ad = {"exitbysignal": False, "exitcode": 0, "exitstatus": 0}
_FAILURES: tuple[classad.Ad, ...] = (
    {"exitbysignal": True, "exitsignal": 9},
    *({"exitbysignal": False, "exitcode": code, "exitstatus": code} for code in range(1, 256)),
)
_IMAGES = ("container_image", "docker_image", "my.singularityimage", "my.containerimage", "my.dockerimage")
_OTHER_UNIVERSES = {
    "java": "use the vanilla universe, with java as the executable",
    "parallel": "submit it with `grid submit --nodes`, which starts the command on the first of its nodes",
    "standard": "use the vanilla universe, with checkpoint_exit_code",
    "grid": "jobs are not passed on to other grids",
    "vm": "virtual machines are not started",
}


def read_policy(task: Description) -> dict[str, Any]:
    image = _image(task)
    _check_universe(task, image)
    limits = [task.get(command, _positive) for command in ("allowed_execute_duration", "allowed_job_duration")]
    job: dict[str, Any] = {
        "project": task.get("accounting_group", lambda text: unquoted(late.known_now(text))),
        "image": image,
        "priority": _priority(task),
        "hold": task.flag("hold"),
        "start_after": task.get("deferral_time", _moment),
        "max_running": task.get("max_materialize", _positive),
        "time_limit_s": min(filter(None, limits), default=None),
        "retries": _retries(task),
        **{command: _periodic(task, command) for command in ("periodic_hold", "periodic_release", "periodic_remove")},
    }
    job = {name: value for name, value in job.items() if value}
    if notification := task.choice("notification", *_NOTICES):
        job["notify"] = list(_NOTICES[notification])
        if notification == "start":
            task.ignore("notification", "mail is sent only when a job ends")
    return job


def _image(task: Description) -> str:
    def named(text: str) -> str:
        return images.checked(unquoted(late.known_now(text)))

    def named_or_path(text: str) -> str:
        """Without a scheme it is a file or a folder, which nodes must be able to reach."""
        image = named(text)
        return image if ":" in image else posixpath.normpath(posixpath.join(task.surroundings.folder, image))

    found = [task.get(command, named if "docker" in command else named_or_path) for command in _IMAGES]
    return next(filter(None, found), "")


def _check_universe(task: Description, image: str) -> None:
    universe = task.choice("universe", "vanilla", "local", "scheduler", "container", "docker", *_OTHER_UNIVERSES)
    if universe in ("container", "docker") and not image:
        raise task.refusal("universe", f"{universe} needs an image. Name it in {universe}_image")
    if universe in _OTHER_UNIVERSES:
        raise task.refusal("universe", f"{universe} is not supported: {_OTHER_UNIVERSES[universe]}")
    if universe in ("local", "scheduler"):
        task.warn("universe", "it runs on a node like any other job, and not on the machine that submits it")


def _positive(text: str) -> int:
    if (number := expressions.integer(text)) < 1:
        raise ValueError("must be at least 1")
    return number


def _moment(text: str) -> str:
    if not 0 <= (seconds := expressions.integer(text)) < _LAST_MOMENT:
        raise ValueError("must be a time in seconds since 1970")
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _priority(task: Description) -> int:
    asked = task.get("priority", expressions.integer) or 0
    if (priority := max(-MAX_PRIORITY, min(asked, MAX_PRIORITY))) != asked:
        task.warn("priority", f"it is taken as {priority}, the furthest that priorities go")
    return priority


def _periodic(task: Description, command: str) -> str:
    if not (expression := task.expression(command)):
        return ""
    names = {each.name.lower(): each.name for each in expression.references}
    if unknown := [name for key, name in names.items() if key not in _SEEN_BY_PERIODIC and not task.has(f"my.{key}")]:
        task.warn(command, f"tasks here have no {' or '.join(unknown[:5])}, so that is always undefined")
    return expression.text


def _retries(task: Description) -> int:
    if task.get("success_exit_code", expressions.integer):
        raise task.refusal("success_exit_code", "only 0 counts as success. Wrap the program in a script that exits so")
    if task.text("retry_until"):
        task.ignore("retry_until", "a task that fails is tried again whatever its exit code")
    _check_exit_hold(task)
    command, retries = "max_retries", task.get("max_retries", expressions.integer)
    if retries is None and (task.text("retry_until") or task.text("success_exit_code")):
        retries = _IMPLIED_RETRIES
    by_expression = _retries_on_exit(task)
    if by_expression is not None and (retries is None or by_expression < retries):
        command, retries = "on_exit_remove", by_expression
    if retries and retries < 0:
        raise task.refusal(command, "cannot be negative")
    if retries and retries > MAX_RETRIES:
        task.warn(command, f"a task that fails is tried again at most {MAX_RETRIES} times")
    return min(retries or 0, MAX_RETRIES)


def _retries_on_exit(task: Description) -> int | None:
    expression = task.expression("on_exit_remove", cost=len(_FAILURES) + MAX_RETRIES)
    try:
        return _retries_meant(expression) if expression else None
    except ValueError as error:
        raise task.refusal("on_exit_remove", str(error)) from None


def _after(expression: classad.Expression, end: classad.Ad, runs: int) -> classad.Value:
    return expression.evaluate({**end, **dict.fromkeys(_RUN_COUNTS, runs)})


@functools.lru_cache(maxsize=64)
def _retries_meant(on_exit_remove: classad.Expression) -> int:
    """Tries the expression on each way to end. HTCondor runs a job again only if it is false, not if undefined."""

    def runs_again(end: classad.Ad, runs: int) -> bool:
        return _after(on_exit_remove, end, runs) in (False, 0)

    retries = next((runs for runs in range(MAX_RETRIES + 1) if not runs_again(_FAILURES[1], runs + 1)), MAX_RETRIES + 1)
    is_plain = on_exit_remove.reads <= {*_RUN_COUNTS, *_SUCCESS, "exitsignal"} and not on_exit_remove.reads_clock
    if not is_plain or runs_again(_SUCCESS, 1) or any(runs_again(end, 1) != (retries > 0) for end in _FAILURES[1:]):
        raise ValueError("it can only ask for a task to run again after any failure. Use max_retries")
    if not retries and runs_again(_FAILURES[0], 1):
        raise ValueError("a signal cannot be told from any other failure. Use max_retries")
    return retries


def _check_exit_hold(task: Description) -> None:
    if expression := task.expression("on_exit_hold"):
        if classad.is_true(_after(expression, _SUCCESS, 1)):
            raise task.refusal("on_exit_hold", "a task that has succeeded cannot be held")
        if expression.reads or expression.reads_clock:
            task.ignore("on_exit_hold", "a task that fails stays failed until `grid retry`. Use max_retries")
