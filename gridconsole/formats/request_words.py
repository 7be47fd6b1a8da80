"""A job's request in plain words, before it is submitted or after. It has the fields of `POST /jobs`."""

import posixpath
import shlex
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from gridconsole.formats.indices import count_of, parse_indices
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb, parse_duration_s, parse_size_mb
from gridconsole.formats.resources import format_resources
from gridconsole.formats.text import counted
from gridconsole.formats.waits import wait_in_words

Fields = Mapping[str, Any]
Facts = dict[str, str]
_MOST_LISTED = 12
_LONGEST = 2000
_ON_ENDING = {"completed": "completes", "failed": "fails", "cancelled": "is cancelled"}


def runs_of(job: Fields) -> list[range]:
    return parse_indices(job["indices"]) if job.get("indices") else [range(job.get("task_count") or 1)]


def shortened(text: str, most: int = _LONGEST) -> str:
    return text if len(text) <= most else text[:most] + "\N{HORIZONTAL ELLIPSIS}"


def listed(items: Sequence[str], between: str = ", ") -> str:
    rest = [f"and {len(items) - _MOST_LISTED:,} more"] if len(items) > _MOST_LISTED else []
    return between.join([*items[:_MOST_LISTED], *rest])


def _size(value: int | str) -> str:
    return exact_size_mb(parse_size_mb(value) if isinstance(value, str) else value)


def _duration(value: int | str) -> str:
    return exact_duration_s(parse_duration_s(value) if isinstance(value, str) else value)


def _given(facts: Mapping[str, str | None]) -> Facts:
    return {name: shortened(text) for name, text in facts.items() if text}


def _with_zone(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}".strip()


def describe_request(job: Fields, show_time: Callable[[datetime], str] = _with_zone) -> Facts:
    def time_of(name: str) -> str:
        moment = job.get(name)
        return show_time(datetime.fromisoformat(moment) if isinstance(moment, str) else moment) if moment else ""

    waits = listed([wait_in_words(each) for each in job.get("after") or ()], ", or " if job.get("after_any") else "\n")
    return _given(
        {
            "Name": job.get("name"),
            "Command": shlex.join(job.get("command") or ()) or job.get("summary"),
            "Arguments": shlex.join(job.get("arguments") or ()),
            "Pool": _pool(job),
            "Queue": job.get("queue"),
            "Project": job.get("project"),
            "Tasks": _tasks(job),
            "Nodes": _nodes(job),
            "Each gets": describe_share(job),
            "GPUs": _gpus(job),
            "System": (job.get("os") or "").capitalize(),
            "Image": job.get("image"),
            "Resources": format_resources(job.get("resources") or {}),
            "Waits for": waits,
            "Starts after": time_of("start_after"),
            "Held": "until it is released" if job.get("hold") else "",
            "Deadline": time_of("deadline"),
            "Requirements": job.get("requirements"),
            "Rank": job.get("rank"),
            "Attributes": "\n".join(f"{name} = {text}" for name, text in sorted((job.get("attributes") or {}).items())),
            "Held when": job.get("periodic_hold"),
            "Released when": job.get("periodic_release"),
            "Removed when": job.get("periodic_remove"),
            "Retries": str(job.get("retries", "")) if job.get("rerunnable", True) else "0, and never run twice",
            "Priority": str(job.get("priority", "")),
            "Mail": describe_notices(job.get("notify")),
        }
    )


def describe_share(job: Fields) -> str:
    memory, limit, disk = job.get("memory_mb"), job.get("time_limit_s"), job.get("disk_mb")
    # Only a job of a bridged pool has an account of its own.
    usual = "its scheduler's default memory" if job.get("account") else "the same share of the node's memory"
    parts = [
        "a whole node, with at least " * bool(job.get("exclusive")) + counted(job.get("cpus") or 1, "core"),
        _size(memory) if memory else "" if job.get("exclusive") else usual,
        f"{_size(disk)} of scratch disk" if disk else "",
        f"at most {_duration(limit)}" if limit else "no time limit",
    ]
    return ", ".join(filter(None, parts))


def describe_notices(ends: Sequence[str] | None) -> str:
    if not ends:
        return "" if ends is None else "never"
    events = [_ON_ENDING.get(end, end) for end in dict.fromkeys(ends)]
    return "however it ends" if len(events) == len(_ON_ENDING) else f"when it {' or '.join(events)}"


def _pool(job: Fields) -> str:
    choice = f"one of {', '.join(job['pools'])}" if job.get("pools") else ""
    if not job.get("pool"):
        return choice
    moved = f", moved from {job['former_pools'][-1]}" if job.get("former_pools") else ""
    return f"{job['pool']}{choice and f' ({choice})'}{moved}"


def _tasks(job: Fields) -> str:
    count, indices = count_of(runs := runs_of(job)), ""
    if runs != [range(count)]:
        indices = f" ({'index' if count == 1 else 'indices'} {shortened(job['indices'], 200)})"
    return f"{count:,}{indices}" + (f", at most {job['max_running']:,} at once" if job.get("max_running") else "")


def _nodes(job: Fields) -> str:
    if (job.get("nodes") or 1) == 1:
        return ""
    return f"{job['nodes']:,} for each task" + (f", all with the same {job['same']}" if job.get("same") else "")


def gpu_count(job: Fields) -> int:
    is_described = any(job.get(name) for name in ("gpu_model", "gpu_memory_mb", "gpus_optional"))
    return int(is_described if job.get("gpus") is None else job["gpus"])


def _gpus(job: Fields) -> str:
    parts = [
        f"{gpu_count(job)} for each {'node' if _nodes(job) else 'task'}",
        f'with "{job["gpu_model"]}" in the model\'s name' if job.get("gpu_model") else "",
        f"of at least {_size(job['gpu_memory_mb'])}" if job.get("gpu_memory_mb") else "",
        "or none if none is free" if job.get("gpus_optional") else "",
    ]
    return ", ".join(filter(None, parts)) if gpu_count(job) else ""


def describe_folder(job: Fields) -> str:
    if job.get("account"):
        own = f"its own, under ~{job['account']}/gridconsole on the front end"
        return job["cwd"] + f" (or else {own})" * bool(job.get("cwd_fallback")) if job.get("cwd") else own
    fallback = " (or scratch, on a node that cannot enter it)" if job.get("cwd_fallback") else ""
    return job["cwd"] + fallback if job.get("cwd") else "scratch, deleted afterwards"


def stream_path(job: Fields, stream: str) -> str:
    """The file that also gets `stdout` or `stderr`, if any does."""
    return posixpath.join(job.get("results_to") or job.get("cwd") or "", job[stream]) if job.get(stream) else ""


def describe_files(job: Fields) -> Facts:
    stdout, stderr = stream_path(job, "stdout"), stream_path(job, "stderr")
    adding = ", added to" if job.get("append") else ""
    kept = [_output(each) for each in job.get("outputs") or ()]
    kept += ["what it makes or changes in scratch"] if job.get("keep_changed") else []
    packages = [
        each if isinstance(each, str) else "{name}@{version}".format(**each) for each in job.get("packages", ())
    ]
    return _given(
        {
            "Packages": listed(packages),
            "Sent with it": listed([_input(each) for each in job.get("inputs") or ()]),
            "Takes": listed([_input(each) for each in job.get("takes") or ()]),
            "Input from": job.get("stdin"),
            "Output to": stdout and stdout + adding,
            "Errors to": "the same file" if stderr and stderr == stdout else stderr and stderr + adding,
            "Keeps": listed(kept),
            "Copied to": job.get("results_to") if kept and not job.get("account") else "",
            "Checkpoint": _checkpoint(job["checkpoint"]) if job.get("checkpoint") else "",
            "Workers": _workers(job["workers"]) if job.get("workers") is not None else "",
            "Terminal": job.get("terminal") and f"it ends after being idle for {_duration(job['terminal']['idle_s'])}",
            "Time warning": _time_warning(job["time_warning"]) if job.get("time_warning") else "",
        }
    )


def _input(item: Fields) -> str:
    source, path = item.get("source"), item["path"]
    if path == ".":
        return f"what is in {'this folder' if source == '.' else source}" if source else "an uploaded folder"
    return (
        f"{source} as {path}" if source and posixpath.normpath(source) != path else path + "/" * item.get("unpack", 0)
    )


def _output(item: Fields | str) -> str:
    return item if isinstance(item, str) else item["path"] + (f" as {item['to']}" if item.get("to") else "")


def _checkpoint(asked: Fields) -> str:
    signal, grace = asked.get("signal", "TERM").upper().removeprefix("SIG"), _duration(asked.get("grace_s", 60))
    on_exit = f", and when it exits with {asked['exit_code']}" if asked.get("exit_code") else ""
    return f"{listed(asked['files'])}: saved before a move, after SIG{signal} and up to {grace}{on_exit}"


def _workers(asked: Fields) -> str:
    return f"each leaves after {_duration(asked.get('idle_s', 60))} without a call"


def _time_warning(asked: Fields) -> str:
    return f"SIG{asked['signal']}, {_duration(asked.get('before_s', 60))} before the time limit"
