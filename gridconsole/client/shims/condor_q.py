"""`condor_q`."""

import heapq
import itertools
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

from gridconsole.client.api import Client
from gridconsole.client.records import JobRow
from gridconsole.client.shims import condor_ads, condor_formats
from gridconsole.client.shims.condor_ads import JobAd, cluster_of
from gridconsole.client.shims.invocation import Parser, with_one_dash
from gridconsole.client.shims.queue import Entry, Queue
from gridconsole.formats.indices import merged
from gridconsole.formats.jobfiles.batch import positive
from gridconsole.formats.text import one_line

_AUTOFORMAT = re.compile(r"-(?:af|autof(?:ormat)?)(?::(.*))?")
_LETTERS = {"queued": "I", "running": "R", "held": "H"}


def _options(arguments: list[str]) -> Namespace:
    parser = Parser("condor_q")
    parser.add_argument("words", nargs="*", metavar="CLUSTER | CLUSTER.PROCESS | OWNER")
    parser.add_argument("-submitter", action="append", default=[])
    parser.add_argument("-constraint", type=condor_ads.expression, action="append", default=[])
    parser.add_argument("-autoformat", "-af", nargs="*", action="extend", metavar="EXPRESSION", help="or -af:jlhVr,tng")
    parser.add_argument("-format", "-f", nargs=2, action="append", metavar=("FORMAT", "EXPRESSION"))
    parser.list_of("-attributes")
    parser.add_argument("-limit", type=positive)
    parser.flag("-long", "-l")
    parser.flag("-better-analyze", "-analyze", dest="analyze", help="why a job waits")
    for flag in ("-json", "-allusers", "-global", "-batch", "-nobatch", "-wide", "-totals", "-run", "-idle"):
        parser.flag(flag)
    parser.flag("-hold", "-held")
    arguments = [re.sub("^-wide:[0-9]+$", "-wide", word) for word in with_one_dash(arguments)]
    matches = [_AUTOFORMAT.fullmatch(word) for word in arguments]
    options = parser.read("-af" if found else word for word, found in zip(arguments, matches, strict=True))
    options.letters = "".join(found[1] or "" for found in matches if found)
    return options


def _is_for_own(options: Namespace) -> bool:
    return not (options.words or options.submitter or options.allusers)


def _entries(queue: Queue, options: Namespace) -> list[Entry]:
    words = options.words + options.submitter
    jobs = queue.jobs(state="unfinished", mine=_is_for_own(options))
    chosen: dict[int, list[range] | None] = {} if words else dict.fromkeys(job.id for job in jobs)
    for job, only in (each for word in words for each in condor_ads.named_by(queue, jobs, word)):
        before = chosen.get(job.id, [])
        chosen[job.id] = None if only is None or before is None else merged(before + only)
    states = {"running": options.run, "queued": options.idle, "held": options.hold}
    entries = [entry for job in jobs if job.id in chosen for entry in queue.entries(job, only=chosen[job.id])]
    wanted = [entry for entry in entries if states[entry.state] or not any(states.values())]
    wanted = condor_ads.satisfying(wanted, options.constraint)
    return list(itertools.islice(_in_order(wanted), options.limit)) if options.limit else wanted


def _in_order(entries: list[Entry]) -> Iterable[Entry]:
    return heapq.merge(
        *(entry.one_by_one() for entry in entries), key=lambda entry: (cluster_of(entry.job), entry.index)
    )


def _ads(entries: list[Entry]) -> Iterator[JobAd]:
    yield from map(JobAd, _in_order(entries))


def _counts(entries: list[Entry]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for entry in entries:
        if entry.indices is None:  # It may be an array whose tasks are not ours to see.
            counts["running"] += entry.job.counts["running"]
            counts["held" if entry.job.state == "held" else "queued"] += entry.job.counts["queued"]
        else:
            counts[entry.state] += entry.count
    return counts


def _submitted(job: JobRow) -> str:
    when = job.submitted_at.astimezone()
    return f"{when.month:2}/{when.day:<2} {when:%H:%M}"


def _jobs_by_cluster(entries: list[Entry]) -> dict[int, list[JobRow]]:
    """With those that have finished."""
    if not entries:
        return {}
    queue, listed = entries[0].queue, {entry.job.id: entry.job for entry in entries}
    firsts = [listed.get(cluster) or queue.find(cluster) for cluster in set(map(cluster_of, listed.values()))]
    clusters = {job.id: [job] for job in firsts if job}
    began = min(job.submitted_at for job in (*listed.values(), *firsts) if job)
    parts = {job.id: job for job in queue.jobs(parts=True, since=began)} | listed
    for job in parts.values():
        if job.part_of:
            clusters.setdefault(job.part_of, []).append(job)
    return clusters


def _batch_lines(entries: list[Entry]) -> Iterator[str]:
    shown = ["running", "queued"] + ["held"] * (not entries or any(entry.state == "held" for entry in entries))
    yield f"OWNER    BATCH_NAME       SUBMITTED   DONE    RUN   IDLE{'   HOLD' * ('held' in shown)}  TOTAL JOB_IDS"
    jobs_of = _jobs_by_cluster(entries)
    by_cluster = sorted(entries, key=lambda entry: cluster_of(entry.job))
    for cluster, group in itertools.groupby(by_cluster, key=lambda entry: cluster_of(entry.job)):
        parts = list(group)
        jobs, counts = jobs_of[cluster], _counts(parts)
        total = sum(job.task_count for job in jobs)
        done = total - sum(job.counts["queued"] + job.counts["running"] for job in jobs)
        figures = " ".join(f"{n or '_':>6}" for n in (done, *(counts[state] for state in shown), total))
        first = min(entry.index for entry in parts)
        last = max(entry.indices[-1][-1] if entry.indices else entry.count - 1 for entry in parts)
        name, ids = one_line(jobs[0].name) or f"ID: {cluster}", f"{cluster}.{first}" + f"-{last}" * (last > first)
        yield f"{jobs[0].owner:<8} {name:<14} {_submitted(jobs[0])} {figures} {ids}"


def _whose(entry: Entry) -> str:
    return f"{cluster_of(entry.job):4}.{entry.index:<3} {entry.job.owner:<14}"


def _times(entry: Entry) -> str:
    minutes, seconds = divmod(entry.run_s, 60)
    return f"{_submitted(entry.job)} {minutes // 1440:3}+{minutes // 60 % 24:02}:{minutes % 60:02}:{seconds:02}"


def _task_lines(entries: list[Entry]) -> Iterator[str]:
    yield " ID      OWNER            SUBMITTED     RUN_TIME ST PRI SIZE CMD"
    for entry in _in_order(entries):
        job, size = entry.job, (entry.attempt and entry.attempt.peak_memory_mb) or 0
        facts = f"{_LETTERS[entry.state]:<2} {job.priority:<3} {size:4.1f} {one_line(job.summary or job.name)}"
        yield f"{_whose(entry)} {_times(entry)} {facts}"


def _running_lines(entries: list[Entry]) -> Iterator[str]:
    yield " ID      OWNER            SUBMITTED     RUN_TIME HOST(S)"
    for entry in _in_order(entries):
        yield f"{_whose(entry)} {_times(entry)} {','.join(f'slot1@{node}' for node in entry.nodes)}"


def _held_lines(entries: list[Entry]) -> Iterator[str]:
    yield " ID      OWNER            SUBMITTED HOLD_REASON"
    for entry in _in_order(entries):
        yield f"{_whose(entry)} {_submitted(entry.job)} {one_line(entry.hold_reason)}"


def _totals(queue: Queue, entries: list[Entry], options: Namespace) -> Iterator[str]:
    jobs = queue.jobs(state="unfinished")
    # Only a job with parked tasks can have some that are held on their own.
    everyones = [entry for job in jobs for entry in (queue.entries(job) if job.parked else [queue.whole(job)])]
    groups = [("query", entries), ("all users", everyones)]
    if _is_for_own(options):
        groups.insert(1, (queue.me, [entry for entry in everyones if entry.job.owner == queue.me]))
    for whose, group in groups:
        counts = _counts(group)
        yield (
            f"Total for {whose}: {counts.total()} jobs; 0 completed, 0 removed, {counts['queued']} idle, "
            f"{counts['running']} running, {counts['held']} held, 0 suspended"
        )


def _report(queue: Queue, entries: list[Entry], options: Namespace) -> Iterator[str]:
    yield f"\n\n-- Schedd: gridconsole : <{queue.client.login.url}> @ {datetime.now():%m/%d/%y %H:%M:%S}"
    if options.analyze:
        for job in {entry.job.id: entry.job for entry in entries}.values():
            yield f"{cluster_of(job)}: {one_line(queue.client.why(job.id).summary)}"
    elif options.hold and not options.totals:
        yield from _held_lines(entries)
    elif options.run and not options.totals:
        yield from _running_lines(entries)
        return
    elif not options.totals:
        yield from (_task_lines if options.nobatch or options.idle else _batch_lines)(entries)
    if not options.totals:
        yield ""
    yield from _totals(queue, entries, options)
    yield ""


def run(arguments: list[str]) -> int:
    options = _options(arguments)
    with Client() as client:
        queue = Queue(client)
        entries = _entries(queue, options)
        ads = _ads(entries)
        if options.autoformat is not None:
            output = condor_formats.autoformat(ads, options.letters, options.autoformat)
        elif options.format:
            output = condor_formats.formatted(ads, options.format)
        elif options.json or options.long:
            output = (condor_formats.as_json if options.json else condor_formats.in_full)(ads, options.attributes)
        else:
            output = (f"{line}\n" for line in _report(queue, entries, options))
        sys.stdout.writelines(output)
    return 0
