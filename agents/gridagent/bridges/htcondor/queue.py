"""One schedd's queue as a listing, with a diagnosis for each kind of job that waits."""

import time
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from gridagent.bridges.adapter import Listing, digest_of
from gridagent.bridges.htcondor import jobs
from gridagent.bridges.htcondor.ads import RealAd
from gridagent.bridges.htcondor.analysis import Pool
from gridconsole.bridge_protocol import Diagnosis, JobNews

_ANALYSIS_S = 2.0  # For each poll. The kinds that it leaves out go first in the next.
_NOT_YET = Diagnosis("It is idle. The bridge has not yet had time to try it against the slots.")
_UNMATCHED = Diagnosis("It is idle, and is not one that HTCondor matches with a slot of this pool.")
_HELD = "It is held until it is released."


class Queue:
    """It remembers the last listing, since most of a large queue is the same from one poll to the next."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._ads: dict[str, RealAd] = {}
        self._news: dict[str, tuple[list[str], JobNews, RealAd | None]] = {}
        self._diagnoses: dict[str, tuple[float, Diagnosis]] = {}
        self._reads: dict[str, set[str]] = {}

    def listing(self, texts: Sequence[str], pool_for: Callable[[set[str]], Pool | None]) -> Listing:
        """`pool_for` gives the slots with at least these attributes, if the collector can be reached."""
        self._ads = {text: self._ads.get(text) or RealAd(text) for text in texts}
        earlier, self._news = self._news, {}
        for key, ads in jobs.by_cluster(self._ads.values()).items():
            sources = [ad.source for ad in ads]
            known = earlier.get(key)
            self._news[key] = known if known and known[0] == sources else (sources, *self._read(key, ads))
        listing = Listing({key: news for key, (_, news, _) in self._news.items() if news.tasks})
        samples = {news.facts.why: ad for _, news, ad in self._news.values() if ad and news.facts}
        listing.diagnoses = self._diagnose(samples, pool_for)
        return listing

    def _read(self, key: str, ads: list[RealAd]) -> tuple[JobNews, RealAd | None]:
        """With the ad of a proc that waits, if one does."""
        procs = [ad for ad in ads if jobs.is_proc(ad)]
        statuses = {ad.whole("jobstatus"): ad for ad in reversed(procs)}
        waiting = statuses.get(jobs.IDLE) or statuses.get(jobs.HELD)
        facts = jobs.facts_of(waiting or (procs or ads)[0], _kind_of(waiting) if waiting else "")
        limit = next((ad.whole("jobmaterializelimit") for ad in ads if not jobs.is_proc(ad)), 0)
        facts = replace(facts, max_running=limit) if 0 < limit < 2**31 - 1 else facts
        return JobNews(key, facts, tuple(jobs.tasks_of(ads, self._name))), waiting

    def _diagnose(
        self, samples: dict[str, RealAd], pool_for: Callable[[set[str]], Pool | None]
    ) -> dict[str, Diagnosis]:
        found = {key: plain for key, ad in samples.items() if (plain := _without_slots(ad))}
        matched = {key: ad for key, ad in samples.items() if key not in found}
        self._reads = {key: self._reads.get(key) or ad.reachable("requirements") for key, ad in matched.items()}
        self._diagnoses = {key: self._diagnoses.get(key, (0.0, _NOT_YET)) for key in matched}
        if matched and (pool := pool_for(_union(self._reads.values()))):
            stop_at = time.monotonic() + _ANALYSIS_S
            for key in sorted(matched, key=lambda key: self._diagnoses[key][0]):
                if time.monotonic() < stop_at:
                    self._diagnoses[key] = time.monotonic(), pool.diagnose(matched[key])
        return found | {key: diagnosis for key, (_, diagnosis) in self._diagnoses.items()}


def _union(sets: Iterable[set[str]]) -> set[str]:
    return set[str]().union(*sets)


def _kind_of(ad: RealAd) -> str:
    if ad.whole("jobstatus") == jobs.HELD:
        return digest_of(ad.texts.get("holdreason"))
    # Slots often ask who it belongs to, and how long it may run.
    wanted = ad.texts.keys() - (jobs.DESCRIPTIVE - {"owner", "allowedexecuteduration"} - ad.reads("requirements"))
    return digest_of(sorted((name, ad.texts[name]) for name in wanted))


def _without_slots(ad: RealAd) -> Diagnosis | None:
    if ad.whole("jobstatus") == jobs.HELD:
        return Diagnosis(jobs.hold_reason(ad), True, _HELD)
    return _UNMATCHED if ad.whole("jobuniverse") in jobs.ON_THE_ACCESS_POINT else None
