"""Running provisioners' commands. Each has a thread of its own, so that a slow one holds up nothing else."""

import contextlib
import fnmatch
import logging
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import IO

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Count, OuterRef, Subquery
from django.utils import timezone

from gridconsole import configfile
from gridconsole.elastic import membership, pilots, provisioners
from gridconsole.elastic.models import ACTOR, Group, Run
from gridconsole.elastic.provisioners import Pilots, Provisioner
from gridconsole.formats.quantities import format_duration_s
from gridconsole.formats.text import as_displayed
from gridconsole.pools.enrolment import issue_join_token
from gridconsole.pools.join_inputs import NewJoinLines
from gridconsole.pools.join_lines import join_lines
from gridconsole.ui import live
from gridconsole.ui.inputs import MAX_DURATION_S

OUTPUT_BYTES = 4096
_GRACE_S = 5  # Between being asked to end and being killed.
_REPORT_WITHIN_S = 45
_ORDINARY = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_*", "TZ", "TMPDIR")
_NEVER_INHERITED = ("GRIDCONSOLE_", "GRID_", "DJANGO_", "CELERY_")
_SECRET_NAME = re.compile("KEY|SECRET|TOKEN|PASS|CREDENTIAL", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{(node|pool|group)\}")
log = logging.getLogger(__name__)


def launch_queued() -> None:
    for run, provisioner in take_queued():
        name = f"{run.kind} {run.node_name}"
        threading.Thread(target=_in_thread, args=[run, provisioner], name=name, daemon=True).start()


def _in_thread(run: Run, provisioner: Provisioner | Pilots) -> None:
    try:
        perform(run, provisioner)
        launch_queued()
    except Exception:
        log.exception("The %s command of %s went unrecorded.", run.kind, run.node_name)
    finally:
        connection.close()


def take_queued() -> list[tuple[Run, Provisioner | Pilots]]:
    """The oldest that there is room for, each given to one caller only. Stops never wait behind starts."""
    unfinished, taken, now = Run.objects.filter(ended_at=None).order_by(), [], timezone.now()
    if not unfinished.exists():
        return []
    with transaction.atomic():
        unfinished.filter(due_at__lt=now).update(ended_at=now, is_lost=True)
        lines = unfinished.values_list("provisioner", "kind").annotate(running=Count("began_at"))
        for name, kind, running in list(lines):
            if (provisioner := provisioners.named(name)) is None:
                of_group = Subquery(Group.objects.filter(id=OuterRef("group")).order_by().values("provisioner"))
                stranded = unfinished.filter(provisioner=name, began_at=None).exclude(group__provisioner=name)
                stranded.update(provisioner=of_group)  # It may have been renamed.
                continue
            queued = unfinished.filter(provisioner=name, kind=kind, began_at=None).select_related("group__pool")
            due_at = now + timedelta(seconds=provisioner.time_limit + _REPORT_WITHIN_S)
            for run in queued.order_by("id")[: max(0, provisioner.at_once - running)]:
                if unfinished.filter(id=run.id, began_at=None).update(began_at=now, due_at=due_at):
                    taken.append((run, provisioner))
    return taken


def perform(run: Run, provisioner: Provisioner | Pilots) -> None:
    if isinstance(provisioner, Provisioner):
        failure, output = _run_command(run, provisioner)
    elif run.kind == Run.Kind.START:
        pilots.prepare(run)
        failure, output = pilots.start(run, provisioner, _for_joining(run, provisioner)["GRID_JOIN_TOKEN"])
    else:
        failure, output = pilots.stop(run)
    Run.objects.filter(id=run.id, ended_at=None).update(ended_at=timezone.now(), failure=failure, output=output)
    live.nudge_pages()


def _run_command(run: Run, provisioner: Provisioner) -> tuple[str, str]:
    names = {"node": run.node_name, "pool": run.group.pool.name, "group": run.group.name}
    command = provisioner.start if run.kind == Run.Kind.START else provisioner.stop
    arguments = [_PLACEHOLDER.sub(lambda found: names[found[1]], each) for each in command]
    env = _inherited(provisioner) | provisioner.env | {f"GRID_{key.upper()}": name for key, name in names.items()}
    env["GRID_URL"] = settings.PUBLIC_URL
    if run.kind == Run.Kind.START:
        env |= _for_joining(run, provisioner)
    if not connection.in_atomic_block:
        connection.close()  # PostgreSQL's connections are few, and the command may take minutes.
    with tempfile.TemporaryFile() as capture:  # Not a pipe, which anything that it leaves running would hold open.
        failure = _execute(arguments, env, capture, provisioner.time_limit)
        output = _tail(capture, (value for name, value in env.items() if _SECRET_NAME.search(name)))
    return failure and f"The {run.kind} command {failure}.", output


def _inherited(provisioner: Provisioner) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in (*_ORDINARY, *provisioner.inherit))
        if not name.startswith(_NEVER_INHERITED)
    }


def _for_joining(run: Run, provisioner: Provisioner | Pilots) -> dict[str, str]:
    membership.withdraw_tokens([run.node_name])
    life_s = min(provisioner.time_limit + provisioner.come_up_within + _REPORT_WITHIN_S, MAX_DURATION_S)
    wanted = NewJoinLines(node_name=run.node_name, expires_in_s=life_s)
    _, token = issue_join_token(ACTOR, run.group.pool, wanted)
    return {"GRID_JOIN_TOKEN": token, "GRID_CLOUD_INIT": join_lines(token, wanted).cloud_init}


def _execute(arguments: list[str], env: dict[str, str], capture: IO[bytes], limit_s: int) -> str:
    """How it failed, if it did. It has its own session, so stopping the console does not cut it off half done."""
    folder = configfile.path().parent
    try:
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=capture,
            stderr=capture,
            env=env,
            cwd=folder,
            start_new_session=True,
        )
    except OSError as error:
        return f"could not be run ({Path(arguments[0]).name}: {error.strerror})"
    try:
        code = process.wait(limit_s)
    except subprocess.TimeoutExpired:
        _end(process)
        return f"was ended at its time limit of {format_duration_s(limit_s)}"
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}" if code else ""


def _end(process: subprocess.Popen[bytes]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)


def _tail(capture: IO[bytes], secrets: Iterable[str]) -> str:
    hidden = sorted((os.fsencode(each) for each in secrets if len(each) >= 4), key=len, reverse=True)
    # More is read than is kept, so that the cut cannot leave the end of a secret behind.
    margin, size = len(hidden[0]) if hidden else 0, os.fstat(capture.fileno()).st_size
    output = os.pread(capture.fileno(), OUTPUT_BYTES + margin, max(0, size - OUTPUT_BYTES - margin))
    for secret in hidden:
        output = output.replace(secret, b"\0" * len(secret))
    kept = re.sub(b"\0+", b"[hidden]", output[-OUTPUT_BYTES:])
    return ("…" if size > OUTPUT_BYTES else "") + as_displayed(kept).rstrip()
