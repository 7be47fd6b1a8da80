"""An alert's life: it opens once its trouble has lasted, and clears once that has stayed away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from gridconsole import batches
from gridconsole.alerts import timing
from gridconsole.alerts.models import Alert, Destination, Notice
from gridconsole.alerts.troubles import Findings, Trouble
from gridconsole.formats.text import one_line
from gridconsole.pools.models import Pool

_LONGEST_TEXT = 600
_BATCH = 500
_READ = ("id", "kind", "subject", "pool_id", "text", "path", "since", "opened_at", "is_repeat", "gone_since")


@dataclass
class Changes:
    """Worked out before the transaction that saves them, to keep it short. Apart from `new`, alerts are ids."""

    new: list[Alert] = field(default_factory=list)
    reworded: list[Alert] = field(default_factory=list)
    fleeting: list[int] = field(default_factory=list)
    opened: list[int] = field(default_factory=list)
    gone: list[int] = field(default_factory=list)
    back: list[int] = field(default_factory=list)
    cleared: list[int] = field(default_factory=list)

    @property
    def are_news(self) -> bool:
        return bool(self.opened or self.gone or self.back or self.cleared)

    def save(self, now: datetime) -> None:
        Alert.objects.bulk_create(self.new, batch_size=_BATCH)
        Alert.objects.bulk_update(self.reworded, ["text", "path", "pool"], batch_size=_BATCH // 5)
        self.opened += [each.id for each in self.new if not timing.to_open(each.kind)]
        for batch in _batches(self.fleeting):
            batch.delete()
        for ids, fields in (
            (self.opened, {"opened_at": now}),
            (self.gone, {"gone_since": now}),
            (self.back, {"gone_since": None}),
            (self.cleared, {"cleared_at": now}),
        ):
            for batch in _batches(ids):
                batch.update(**fields)
        if self.opened or self.cleared:
            Notice.objects.bulk_create(self._notices(now), batch_size=_BATCH)

    def _notices(self, now: datetime) -> Iterator[Notice]:
        destinations = list(Destination.objects.filter(enabled=True))
        pools = dict(Pool.objects.values_list("id", "name"))
        for ids, is_clearing in ((self.opened, False), (self.cleared, True)) if destinations else ():
            for batch in _batches(ids):
                for alert_id, kind, pool_id in batch.values_list("id", "kind", "pool_id"):
                    yield from (
                        Notice(destination=each, alert_id=alert_id, is_clearing=is_clearing, at=now)
                        for each in destinations
                        if each.wants(kind, pools.get(pool_id))
                    )


def _batches(ids: list[int]) -> Iterator[Any]:
    return (Alert.objects.filter(id__in=some) for some in batches.of(ids, _BATCH))


def follow(all_findings: Iterable[Findings], now: datetime) -> Changes:
    """Alerts of a kind that was not checked stay as they are."""
    known: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in Alert.objects.filter(cleared_at=None).values_list(*_READ, named=True):
        known[row.kind][row.subject] = row
    changes = Changes()
    for kind, troubles, blind_to in all_findings:
        seen = {each.subject: _tidied(each) for each in troubles if each.pool_id not in blind_to}
        for subject, row in known[kind].items():
            if trouble := seen.pop(subject, None):
                _goes_on(changes, row, trouble, now)
            elif row.opened_at is None:
                changes.fleeting.append(row.id)
            elif row.pool_id not in blind_to:
                _is_gone(changes, row, now)
        if seen:
            lately = Alert.objects.filter(kind=kind, cleared_at__gt=now - timing.counts_as_repeat())
            repeats = set(lately.values_list("subject", flat=True))
            changes.new += [
                Alert(kind=kind, since=now, is_repeat=each.subject in repeats, **each._asdict())
                for each in seen.values()
            ]
    return changes


def _tidied(trouble: Trouble) -> Trouble:
    text = one_line(trouble.text)
    return trouble._replace(text=text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…")


def _goes_on(changes: Changes, row: Any, trouble: Trouble, now: datetime) -> None:
    if (row.text, row.path, row.pool_id) != (trouble.text, trouble.path, trouble.pool_id):
        changes.reworded.append(Alert(id=row.id, text=trouble.text, path=trouble.path, pool_id=trouble.pool_id))
    if row.gone_since:
        changes.back.append(row.id)
    if row.opened_at is None and now - row.since >= timing.to_open(row.kind):
        changes.opened.append(row.id)


def _is_gone(changes: Changes, row: Any, now: datetime) -> None:
    if row.gone_since is None:
        changes.gone.append(row.id)
    elif now - row.gone_since >= timing.to_clear(is_repeat=row.is_repeat):
        changes.cleared.append(row.id)
