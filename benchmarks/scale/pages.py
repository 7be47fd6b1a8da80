"""Every page that takes no name or number, and one of each kind that this site has. Django must be set up."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

import httpx
from django.urls import NoReverseMatch, get_resolver, reverse

from benchmarks.scale import bank, million
from gridconsole.accounting import report
from gridconsole.jobs.models import Job

_ROUNDS = 3
_PAUSE_S = 0.1


def _plain() -> Iterator[str]:
    for name in get_resolver().reverse_dict:
        try:
            yield from [reverse(name)] if isinstance(name, str) else []
        except NoReverseMatch:
            continue


def paths() -> list[str]:
    """Some turn out to be buttons or downloads."""
    stuck, array = Job.objects.filter(name=bank.STUCK)[0].id, Job.objects.filter(task_count__gt=1).order_by("id")[0].id
    named = [reverse("job", args=[stuck]), reverse("job", args=[array])]
    named += [reverse("node", args=[name]) for name in (million.NODE, "default-0000")]
    named += [f"{reverse('jobs')}?scope=all&{query}" for query in ("state=queued", "state=completed", "q=price")]
    named += [reverse("gpu", args=["default-0000", "0"]), reverse("user", args=["user1"])]
    named += [reverse("reports", query={"topic": topic}) for topic in report.SUBJECTS if topic != "jobs"]
    return [*sorted(set(_plain())), *named]


def times_s(http: httpx.Client) -> tuple[dict[str, float], dict[str, float]]:
    """By path, the medians of a few whole loads, and of the update that a live page then asks for.

    All are loaded in turn, so that none finds its last answer kept.
    """
    updates = defaultdict(list)
    taken: dict[str, list[float]] = {path: [] for path in paths()}
    for _ in range(_ROUNDS):
        for path in list(taken):
            answer = http.get(path)
            assert not answer.is_server_error, path
            taken[path].append(answer.elapsed.total_seconds())
            if not (answer.is_success and answer.headers["Content-Type"].startswith("text/html")):
                del taken[path]
            elif "data-socket" in answer.text:
                updates[path].append(http.get(path, headers={"HX-Request": "true"}).elapsed.total_seconds())
            time.sleep(_PAUSE_S)
    return _medians(taken), _medians(updates)


def _medians(taken: dict[str, list[float]]) -> dict[str, float]:
    return {path: statistics.median(each) for path, each in taken.items()}
