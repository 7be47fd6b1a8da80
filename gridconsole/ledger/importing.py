"""Reading an uploaded log into a dataset, a batch at a time."""

import io
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from django.db.models import F
from msgspec import Struct, field, structs

from gridconsole.formats.accounting.reading import read_log
from gridconsole.formats.accounting.records import BadRow, Log, Record, UnreadableLog
from gridconsole.formats.text import counted, one_line
from gridconsole.ledger import chores, store, walking
from gridconsole.ledger.models import Chore, Source
from gridconsole.ledger.packing import unpack
from gridconsole.storage.reading import open_blob
from gridconsole.ui.refusals import Conflict, Refusal

BATCH_ROWS = 16384
MAX_JOBS = 50_000_000  # In one file.
MOST_LISTED = 200
_READING = 0.97  # Its share of the progress bar.
_SIZES = ("cpus", "nodes", "gpus")
_ZONE_ORIGINS = {"request": "as stated", "dataset": "the dataset's", "file": "the file's own", "default": "by default"}


class Account(Struct):
    """An import's result. It is stored with each batch, so it is true however the import ends."""

    format: str = ""
    zone: str = ""
    zone_from: str = ""  # A key of `_ZONE_ORIGINS`.
    jobs: int = 0
    new: int = 0
    bad_row_count: int = 0
    bad_rows: list[dict[str, Any]] = field(default_factory=list)

    def result(self, *, is_whole: bool) -> dict[str, Any]:
        known = max(0, self.jobs - self.new)
        if is_whole:
            summary = f"Read {counted(self.jobs, 'job')}: {self.new:,} new, {known:,} already known."
        elif self.new:
            summary = f"Kept the {counted(self.new, 'new job')} stored by then. Import the file again to add the rest."
        else:
            summary = "No job was added."
        if self.bad_row_count:
            summary += f" {counted(self.bad_row_count, 'row')} could not be read."
        if self.jobs:
            summary += f" Time zone: {self.zone} ({_ZONE_ORIGINS[self.zone_from]})."
        return structs.asdict(self) | {"known": known, "summary": summary}


def check_zone(source: Source, zone: str | None) -> None:
    if source.zone_is_fixed and zone not in (None, source.zone):
        cause = f"must be {source.zone}, in which {source} has read its earlier logs"
        raise Conflict({"zone": f"{cause}: in another, their jobs would count twice. Or use a new dataset"})


def run(chore: Chore, progress: chores.Progress) -> dict[str, Any]:
    return _Import(chore, progress).run()


class _Watched(io.RawIOBase):
    """Reports as it is read, since a long stretch of a file may have no job in it."""

    def __init__(self, file: IO[bytes], size: int, progress: chores.Progress, account: Account) -> None:
        self._file, self._size, self._progress, self._account = file, size, progress, account
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        self._position = self._file.tell()
        self.report()
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def report(self) -> None:
        self._progress(_READING * self._position / (self._size or 1), f"Read {counted(self._account.jobs, 'job')}")


class _Import:
    def __init__(self, chore: Chore, progress: chores.Progress) -> None:
        assert chore.blob
        self._chore, self._source, self._wanted, self._progress = chore, chore.source, chore.request, progress
        self._account = Account(new=(chore.result or {}).get("new", 0))  # A worker that died may have stored some.
        self._file = _Watched(open_blob(chore.blob), chore.blob.size, progress, self._account)
        self._is_settled = False

    def run(self) -> dict[str, Any]:
        account, zone = self._account, self._wanted["zone"] or self._source.zone or None
        try:
            options = {name: self._wanted[name] for name in ("format", "columns")}
            self._log: Log = read_log(io.BufferedReader(self._file, 64 * 1024), zone=zone, **options)
            origins = {"request": self._wanted["zone"], "dataset": zone, "file": self._log.zone, "default": "UTC"}
            account.zone_from, account.zone = next(each for each in origins.items() if each[1])
            account.format = self._log.format
            for batch in self._batches():
                self._check_submit_times(batch)
                self._settle_home_cluster(batch)
                store.add(self._source, batch, self._tally)
                batch.clear()
        except UnreadableLog as error:
            raise Refusal(str(error)) from None
        if not account.jobs:
            self._save()
            first = [f" Line {row['line']:,}: {row['cause'].removesuffix('.')}." for row in account.bad_rows[:1]]
            raise Refusal("".join(["The file has no job that can be read.", *first]))
        self._recount()
        return account.result(is_whole=True)

    def _batches(self) -> Iterator[list[Record]]:
        """A job's attempts are kept together where they follow one another, so that it is counted once."""
        batch: list[Record] = []
        for entry in self._log:
            if isinstance(entry, BadRow):
                self._note(entry)
                continue
            if len(batch) >= BATCH_ROWS and (len(batch) >= 2 * BATCH_ROWS or _id(entry) != _id(batch[-1])):
                yield batch
                if self._account.jobs >= MAX_JOBS:
                    raise Refusal(f"A file may have at most {MAX_JOBS:,} jobs. Split it.")
                batch = []
            batch.append(entry)
        yield batch

    def _check_submit_times(self, batch: list[Record]) -> None:
        """A job is known by its id and submit time, so a log without them cannot be matched with one that has them."""
        times = [at for each in batch if each.ran and (at := each.started or each.ended)]
        if not times:
            return
        stored = self._source.segments.filter(first_at__lte=max(times), last_at__gte=min(times)).first()
        has_them = any(each.submitted is not None for each in batch)
        if stored and has_them == np.isnan(unpack(stored.data, details=False).submitted).all():
            lacking, other = ("The dataset", "this file") if has_them else ("This file", "the dataset")
            cause = f"{lacking} has no submit times, and {other} has them for the same period"
            raise Refusal(f"{cause}, so jobs would count twice. Use a new dataset, or logs that all have them.")

    def _settle_home_cluster(self, batch: list[Record]) -> None:
        names = (each.pool for each in batch if each.pool and "\0" not in each.pool)  # PostgreSQL stores no NUL.
        if not self._source.home_cluster and (named := Counter(names)):
            Source.objects.filter(id=self._source.id, home_cluster="").update(home_cluster=named.most_common(1)[0][0])
            self._source.refresh_from_db(fields=["home_cluster"])

    def _note(self, row: BadRow) -> None:
        self._account.bad_row_count += 1
        if len(self._account.bad_rows) < MOST_LISTED:
            self._account.bad_rows.append({"line": row.line, "cause": one_line(row.cause)[:300]})

    def _tally(self, jobs: int, new: int) -> None:
        """In the transaction that stores them, so that nothing is stored once it has been cancelled."""
        if not self._is_settled:
            self._settle_dataset()
        if new:
            Source.objects.filter(id=self._source.id).update(job_count=F("job_count") + new)
        self._account.jobs += jobs
        self._account.new += new
        self._save()
        self._file.report()

    def _save(self) -> None:
        if not chores.this_try(self._chore).update(result=self._account.result(is_whole=False)):
            raise chores.Stopped

    def _settle_dataset(self) -> None:
        """Not before the first job, so that a refused file leaves no mark."""
        source, log = Source.objects.select_for_update().get(id=self._source.id), self._log
        check_zone(source, self._account.zone)
        source.zone, source.zone_is_fixed = self._account.zone, source.zone_is_fixed or log.format == "sacct"
        for name in _SIZES:
            known = self._wanted[name], getattr(source, name), getattr(log, name, None)
            setattr(source, name, next((size for size in known if size is not None), None))
        source.save(update_fields=["zone", "zone_is_fixed", *_SIZES])
        self._is_settled = True

    def _recount(self) -> None:
        """Attempts from different files, or far apart in one, may have turned out to be one job."""
        self._source.refresh_from_db()
        count = walking.count_jobs(self._source, lambda: self._progress(_READING, "Counting the dataset's jobs"))
        Source.objects.filter(id=self._source.id, revision=self._source.revision).update(job_count=count)


def _id(record: Record) -> tuple[str, int | None]:
    return record.job, record.task
