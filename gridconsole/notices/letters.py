"""What a user is mailed: one message, however many of their jobs have ended."""

from django.db.models import Case, Count, QuerySet, When
from django.urls import reverse

from gridconsole.alerts.messages import Message
from gridconsole.formats.text import counted, one_line
from gridconsole.notices.models import End, Notice
from gridconsole.ui.addresses import absolute

_MOST_SPELLED_OUT = 20
_WORST_FIRST = (End.FAILED, End.CANCELLED, End.COMPLETED)


def about(notices: QuerySet[Notice]) -> Message:
    counts = dict(notices.order_by().values_list("end").annotate(Count("id")))
    total = sum(counts.values())
    place = Case(*(When(end=end, then=place) for place, end in enumerate(_WORST_FIRST)))
    shown = list(notices.order_by(place, "id")[:_MOST_SPELLED_OUT])
    paragraphs = ["\n".join(filter(None, (one_line(each.title), each.text, each.url))) for each in shown]
    if total > len(shown):
        paragraphs.append(f"And {total - len(shown):,} more.")
    noun = "run" if notices.exclude(workflow=None).exists() else "job"
    tally = ", ".join(f"{counts[end]:,} {end}" for end in _WORST_FIRST if end in counts)
    title = one_line(shown[0].title) if total == 1 else f"{counted(total, noun)} ended: {tally}"
    return _signed(title, *paragraphs)


def trial(username: str) -> Message:
    return _signed("A test from gridconsole", f"Mail about the jobs of {username} will come to this address.")


def _signed(title: str, *paragraphs: str) -> Message:
    footer = f"All your notices, and what you are mailed about: {absolute(reverse('notices'))}"
    return Message(title, "\n\n".join([*paragraphs, footer]), "info")
