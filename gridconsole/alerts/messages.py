"""What a destination is sent: one message, however much has happened."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from django.urls import reverse

from gridconsole.alerts.digest import Group, grouped
from gridconsole.alerts.kinds import Severity
from gridconsole.alerts.models import Alert, Notice
from gridconsole.formats.text import one_line
from gridconsole.ui.addresses import absolute

_MOST_SPELLED_OUT = 3
_MOST_LINES = 12
_MOST_IN_A_TITLE = 3
_LONGEST_RANGE = 300
# Chat services act on these even in plain text, each in its own way, so they give way to characters that look alike.
_LOOKALIKES = str.maketrans("@<>*`~|", "\uff20\u2039\u203a\u2217'\u223c\u2223")
_LINK_JOINTS = re.compile(r"(?<=\])(?=\()|(?<=:)(?=//)")


class Message(NamedTuple):
    title: str
    body: str
    tone: Literal["failure", "warning", "success", "info"]


def defused(text: str) -> str:
    """So that what a node or a user wrote can neither mention people nor become markup."""
    return _LINK_JOINTS.sub(" ", one_line(text).translate(_LOOKALIKES))


def about(notices: Iterable[Notice]) -> Message:
    """Given oldest first. Only the latest news of each subject is told."""
    latest: dict[tuple[str, str], Notice] = {}
    untold = set()
    for notice in notices:
        latest[notice.alert.kind, notice.alert.subject] = notice
        if not notice.is_clearing:
            untold.add(notice.alert_id)
    sections: dict[str, list[Alert]] = {"": [], "Cleared: ": [], "Came and went: ": []}
    for each in latest.values():
        lead = "" if not each.is_clearing else "Came and went: " if each.alert_id in untold else "Cleared: "
        sections[lead].append(each.alert)
    groups = [(lead, group) for lead, alerts in sections.items() for group in grouped(alerts)]
    lines = [defused(line) for lead, group in groups for line in _lines(lead, group)]
    if rest := lines[_MOST_LINES:]:
        lines[_MOST_LINES:] = [f"And {len(rest):,} more."]
    link = reverse("alerts", query={"pool": "*"} | ({} if sections[""] else {"state": Alert.State.CLEARED.value}))
    is_critical = any(each.severity == Severity.CRITICAL for each in sections[""])
    tone: Literal["failure", "warning", "success"] = "failure" if is_critical else "warning"
    return Message(_title(groups), "\n".join([*lines, absolute(link)]), tone if sections[""] else "success")


def _title(groups: list[tuple[str, Group]]) -> str:
    lead, first = groups[0]
    if len(groups) == 1 and len(first.alerts) == 1:
        return defused(f"{lead}{first.heading} ({first.names(100)})")
    counts = Counter((lead, group.kind) for lead, group in groups for _ in group.alerts)
    headings = [lead + kind.counted(count) for (lead, kind), count in counts.items()]
    return "; ".join(headings[:_MOST_IN_A_TITLE]) + "; and more" * (len(headings) > _MOST_IN_A_TITLE)


def _lines(lead: str, group: Group) -> Iterator[str]:
    if not lead and len(group.alerts) <= _MOST_SPELLED_OUT:
        yield from (each.text for each in group.alerts)
    else:
        pool = group.alerts[0].pool
        yield f"{lead}{group.heading}{f' in pool {pool}' if pool else ''}: {group.names(_LONGEST_RANGE)}"


def trial(destination: str, sender: str) -> Message:
    body = defused(f"{sender} is testing the destination {destination}. Nothing is wrong.")
    return Message("A test from gridconsole", f"{body}\n{absolute(reverse('alerts'))}", "info")
