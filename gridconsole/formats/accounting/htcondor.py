"""What condor_history prints: an ad for each job, which sums up all of its runs."""

import re
from collections.abc import Iterator

from gridconsole.formats.accounting import ads
from gridconsole.formats.accounting.lines import Lines
from gridconsole.formats.accounting.records import LAST_MOMENT, UNFINISHED, BadRow, Log, Outcome, Record, check_run_time
from gridconsole.formats.accounting.values import LARGEST

WANTED = frozenset(
    """acctgroup accountinggroup allowedexecuteduration allowedjobduration clusterid cmd completiondate cpusprovisioned
    cumulativeremotesyscpu cumulativeremoteusercpu cumulativesuspensiontime enteredcurrentstatus exitbysignal exitcode
    exitsignal globaljobid gpusaverageusage gpusprovisioned jobbatchname jobcurrentstartdate jobstartdate jobstatus
    jobuniverse maxhosts maxruntime memoryprovisioned memoryusage numjobstarts owner procid projectname qdate
    remotesyscpu remoteusercpu remotewallclocktime requestcpus requestgpus requestmemory residentsetsize
    residentsetsize_raw user holdreasoncode lastholdreasoncode""".split()  # noqa: SIM905
)
_IDLE, _RUNNING, _REMOVED, _COMPLETED, _HELD, _SENDING_OUTPUT, _SUSPENDED = range(1, 8)
_ON_THE_ACCESS_POINT = (7, 12)  # The scheduler and local universes, which take no slot.
OUT_OF_TIME = (46, 47)  # The codes with which a job is held at its time limit.
_MOST_COUNTED = 2**31


def recognises(line: str) -> bool:
    return bool(re.search(r'(?:^\s*clusterid\s*=|"clusterid"\s*:)', line, re.IGNORECASE))


def read(lines: Lines, *, is_json: bool) -> Log:
    def entries() -> Iterator[Record | BadRow]:
        for entry in (ads.from_json if is_json else ads.from_long)(lines, WANTED):
            try:
                yield entry if isinstance(entry, BadRow) else record_of(entry[1])
            except ValueError as error:
                yield BadRow(entry[0], str(error))

    return Log("htcondor", entries())


def record_of(ad: ads.Ad) -> Record:
    """Raises `ValueError`."""
    return _Job(ad).record()


class _Job:
    def __init__(self, ad: ads.Ad) -> None:
        self._ad = ad

    def _number(self, *names: str, below: float = LARGEST) -> float | None:
        for name in names:
            if isinstance(value := self._ad.get(name), int | float) and value >= 0:
                if value >= below:
                    raise ValueError(f"begins a job whose {name} is out of range")
                return float(value)
        return None

    def _count(self, *names: str) -> int | None:
        return None if (number := self._number(*names, below=_MOST_COUNTED)) is None else int(number)

    def _moment(self, *names: str) -> float | None:
        return next(filter(None, (self._number(name, below=LAST_MOMENT) for name in names)), None)

    def _text(self, *names: str) -> str:
        return next((value for name in names if isinstance(value := self._ad.get(name), str) and value), "")

    def record(self) -> Record:
        cluster, submitted = self._count("clusterid"), self._moment("qdate")
        if cluster is None or submitted is None:
            raise ValueError(f"begins a job that has no {'ClusterId' if cluster is None else 'QDate'}")
        hosts, cpus = self._count("maxhosts") or 1, self._count("requestcpus")
        memory, gpus = (
            self._number("requestmemory", "memoryprovisioned"),
            self._number("gpusprovisioned", "requestgpus"),
        )
        if gpus is None and cpus is not None and "requestgpus" not in self._ad:  # Few ads mention GPUs at all.
            gpus = 0
        started, starts = self._moment("jobstartdate", "jobcurrentstartdate"), self._count("numjobstarts")
        record = Record(
            job=str(cluster),
            task=self._count("procid"),
            ran=bool(started or starts or self._number("remotewallclocktime")),
            submitted=submitted,
            started=started,
            time_limit_s=self._number("allowedexecuteduration", "allowedjobduration", "maxruntime") or None,
            requested_cpus=cpus and cpus * hosts,
            nodes=hosts,
            gpus=gpus and gpus * hosts,
            memory_mb=memory * hosts if memory else None,
            attempts=starts or 1,
            pool=self._text("globaljobid").partition("#")[0],
            project=self._text("projectname", "acctgroup") or self._text("accountinggroup").rpartition(".")[0],
            user=self._text("owner", "user").partition("@")[0],
            name=self._text("jobbatchname") or self._text("cmd").rpartition("/")[2],
        )
        self._add_outcome(record)
        if record.ran:
            self._add_usage(record, hosts)
        return record

    def _add_outcome(self, record: Record) -> None:
        status = self._count("jobstatus")
        if status == _COMPLETED:
            signal = self._count("exitsignal") if self._ad.get("exitbysignal") else None
            record.exit_code = 128 + signal if signal else self._count("exitcode")
            record.outcome = Outcome.FAILED if record.exit_code or self._ad.get("exitbysignal") else Outcome.COMPLETED
        elif status == _REMOVED:
            is_late = self._ad.get("holdreasoncode", self._ad.get("lastholdreasoncode")) in OUT_OF_TIME
            record.outcome = Outcome.TIMEOUT if is_late else Outcome.CANCELLED
        elif status in (_IDLE, _HELD, _RUNNING, _SENDING_OUTPUT, _SUSPENDED):
            record.outcome = Outcome.RUNNING if record.ran else Outcome.PENDING
        if record.outcome not in UNFINISHED:
            record.ended = self._moment("completiondate", "enteredcurrentstatus")

    def _add_usage(self, record: Record, hosts: int) -> None:
        cpus = (
            0 if self._count("jobuniverse") in _ON_THE_ACCESS_POINT else self._count("cpusprovisioned", "requestcpus")
        )
        record.cpus = cpus and cpus * hosts
        if (wall := self._number("remotewallclocktime")) is not None and (wall or record.outcome not in UNFINISHED):
            record.run_s = max(0, wall - (self._number("cumulativesuspensiontime") or 0))
        check_run_time(record.run_s, record.submitted, record.ended)
        if (user := self._number("cumulativeremoteusercpu", "remoteusercpu")) is not None:
            record.cpu_s = user + (self._number("cumulativeremotesyscpu", "remotesyscpu") or 0)
        resident_kb = self._number("residentsetsize_raw", "residentsetsize")
        record.peak_memory_mb = self._number("memoryusage") or (resident_kb / 1024 if resident_kb else None)
        if record.gpus and (busy := self._number("gpusaverageusage")) is not None:
            record.gpu_busy = min(1, busy / record.gpus)
