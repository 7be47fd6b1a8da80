"""Jobs, from the ads in a schedd's queue and history. A cluster is one job, and its procs are the tasks."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gridagent.bridges.adapter import History, alike, clean, quoted_path
from gridagent.bridges.htcondor.ads import RealAd
from gridagent.bridges.htcondor.nodes import gpu_ids
from gridconsole.bridge_protocol import JobFacts, JobNews, Place, Run, Tasks, TaskState
from gridconsole.formats.accounting import htcondor as accounting

TAG = "GridconsoleTag"
IDLE, RUNNING, REMOVED, COMPLETED, HELD = 1, 2, 3, 4, 5
# What only describes a job, as against what matching may read.
DESCRIPTIVE = frozenset(
    """clusterid procid jobstatus qdate jobbatchname cmd args arguments iwd out err remotehost lastremotehost
    allremotehosts assignedgpus jobcurrentstartdate enteredcurrentstatus completiondate exitcode exitbysignal exitsignal
    holdreason holdreasoncode lastholdreasoncode removereason cpusprovisioned memoryprovisioned gpusprovisioned
    totalsubmitprocs jobmaterializenextprocid jobmaterializelimit jobmaterializepaused gridconsoletag
    allowedexecuteduration owner maxhosts""".split()  # noqa: SIM905
)
NAMES = DESCRIPTIVE | {"jobuniverse", "requirements", "requestcpus", "requestmemory", "requestgpus"}
HISTORY_NAMES = (NAMES | accounting.WANTED) - {"requirements"}
ON_THE_ACCESS_POINT = (7, 9, 12)  # The scheduler, grid and local universes take no slot here.
_MOST = 2**31 - 1
_LAST_MOMENT = 2**32


def by_cluster(ads: Iterable[RealAd]) -> dict[str, list[RealAd]]:
    clusters = defaultdict(list)
    for ad in ads:
        if "clusterid" in ad.texts:
            clusters[str(ad.whole("clusterid"))].append(ad)
    return clusters


def is_proc(ad: RealAd) -> bool:
    return ad.texts.get("procid", "").isdigit()


def _moment(ad: RealAd, name: str) -> int:
    """A job's owner can set these."""
    return min(ad.whole(name), _LAST_MOMENT)


def facts_of(ad: RealAd, why: str = "", *, is_recalled: bool = False) -> JobFacts:
    program = ad.text("cmd")
    return JobFacts(
        account=clean(ad.text("owner"), 100),
        submitted_at=_moment(ad, "qdate"),
        name=clean(ad.text("jobbatchname") or posixpath.basename(program)),
        tag=clean(ad.text(TAG.lower()), 100),
        nodes=min(ad.whole("maxhosts") or 1, _MOST),
        cpus=min(ad.whole("requestcpus") or 1, _MOST),
        memory_mb=min(ad.whole("requestmemory"), _MOST) or None,
        gpus=min(ad.whole("requestgpus"), _MOST),
        time_limit_s=min(ad.whole("allowedexecuteduration"), _MOST) or None,
        max_running=min(ad.whole("jobmaterializelimit"), _MOST) or None,
        command=clean(f"{program} {ad.text('arguments', 'args')}", 1000),
        cwd=clean(ad.text("iwd"), 1000),
        requirements=ad.texts.get("requirements", "")[:8000],
        why=why,
        is_recalled=is_recalled,
    )


def _end(ad: RealAd) -> tuple[TaskState, str, int | None]:
    if ad.whole("jobstatus") == REMOVED:
        if ad.whole("holdreasoncode", "lastholdreasoncode") in accounting.OUT_OF_TIME:
            return "failed", "HTCondor ended it at its time limit.", None
        return "cancelled", clean(f"Removed: {ad.text('removereason') or 'no reason was given'}", 1000), None
    code = 128 + ad.whole("exitsignal") if ad.holds("exitbysignal") else min(ad.whole("exitcode"), _MOST)
    return ("failed", f"Exited with code {code}.", code) if code else ("completed", "", 0)


def _run(ad: RealAd, schedd: str, exit_code: int | None, *, is_over: bool) -> Run | None:
    if not (started_at := _moment(ad, "jobcurrentstartdate")):
        return None
    is_local = ad.whole("jobuniverse") in ON_THE_ACCESS_POINT
    hosts = (ad.text("allremotehosts", "remotehost", "lastremotehost") or schedd).split(",")
    amounts = (min(ad.whole(f"{what}provisioned", f"request{what}"), _MOST) for what in ("cpus", "memory", "gpus"))
    held = (0, 0, 0) if is_local else tuple(amounts)
    places = (Place(clean(host).rpartition("@")[2], held[0], held[1], held[2], gpu_ids(ad)) for host in hosts)
    out, err = (path and quoted_path(posixpath.join(ad.text("iwd"), path)) for path in (ad.text("out"), ad.text("err")))
    return Run(
        started_at,
        tuple(places),
        max(started_at, _moment(ad, "completiondate") or _moment(ad, "enteredcurrentstatus")) if is_over else None,
        exit_code,
        (min(ad.number("remoteusercpu") + ad.number("remotesyscpu"), _MOST) or None) if is_over else None,
        (min(ad.whole("memoryusage"), _MOST) or None) if is_over else None,
        (out, "" if err == out else err),
    )


def tasks_of(ads: Sequence[RealAd], schedd: str) -> Iterator[Tasks]:
    together = defaultdict[tuple[TaskState, str], list[range]](list)
    for ad in ads:
        if not is_proc(ad):  # A factory's ad, whose later procs have none yet.
            rest = range(ad.whole("jobmaterializenextprocid"), min(ad.whole("totalsubmitprocs"), _MOST))
            if rest and "jobmaterializenextprocid" in ad.texts:
                together["queued", ""].append(rest)
            continue
        index, status = ad.whole("procid"), ad.whole("jobstatus")
        state: TaskState
        run: Run | None
        if status in (IDLE, HELD):
            state, reason, run = ("held", hold_reason(ad), None) if status == HELD else ("queued", "", None)
        else:
            is_over = status in (REMOVED, COMPLETED)
            state, reason, code = _end(ad) if is_over else ("running", "", None)
            run = _run(ad, schedd, code, is_over=is_over)
        if run:
            yield Tasks(str(index), state, reason, run)
        else:
            together["queued" if state == "running" else state, reason].append(range(index, index + 1))
    for (state, reason), runs in together.items():
        yield from alike(runs, state, reason)


def hold_reason(ad: RealAd) -> str:
    return f"It is held until it is released. HTCondor says: {clean(ad.text('holdreason'), 800).rstrip('.')}."


def history_of(ads: Sequence[RealAd], schedd: str) -> History:
    history = History()
    for key, own in by_cluster(filter(is_proc, ads)).items():
        history.jobs[key] = JobNews(key, facts_of(own[0], is_recalled=True), tuple(tasks_of(own, schedd)))
        for ad in own:
            values = {name: ad.value(name) for name in accounting.WANTED if name in ad.texts}
            try:
                record = accounting.record_of(
                    {name: it for name, it in values.items() if isinstance(it, str | int | float)}
                )
            except ValueError:
                continue
            record.name, record.project, record.user = map(clean, (record.name, record.project, record.user))
            history.records.append(record)
    return history
