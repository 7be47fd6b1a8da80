"""The two sides of a replay: a policy on some hardware, as it is and as it is drafted."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

from gridconsole.ledger import store
from gridconsole.ledger.folding import History
from gridconsole.ledger.models import Source
from gridconsole.policy.current import policy_of
from gridconsole.policy.document import PolicyDocument
from gridconsole.whatif import baseline, hardware, periods
from gridconsole.whatif.machine import Hardware
from gridconsole.whatif.requests import NewReplay

_ATTEMPTS_OBSERVED = 1_000_000


class Setup(NamedTuple):
    policy: PolicyDocument
    hardware: Hardware
    reroute: bool = False


def current(source: Source, until: float | None = None) -> Setup:
    """What is not known is told from the source's jobs: from those before `until`, if there are too many to read."""
    return _stated_or(source, lambda: _observed_before(source, until))


def current_from(source: Source, history: History) -> Setup:
    """For a caller that has read the history. Give plenty, since a quiet period shows only part of a machine."""
    return _stated_or(source, lambda: _observed(source, history))


def _stated_or(source: Source, observe: Callable[[], Setup]) -> Setup:
    if not source.pool_id:
        return observe()
    return Setup(policy_of(source.pool_id), hardware.of_pool(source.pool_id) or observe().hardware)


def _observed(source: Source, history: History) -> Setup:
    size = source.cpus, source.nodes, source.gpus
    return Setup(baseline.observed(history.jobs), hardware.inferred(history.attempts, *size))


def _observed_before(source: Source, until: float | None) -> Setup:
    since = periods.start_of_latest(source, _ATTEMPTS_OBSERVED, until)
    if not periods.start_of_latest(source, _ATTEMPTS_OBSERVED):
        until = None
    state = source.created_at, source.revision, source.cpus, source.nodes, source.gpus
    return _observed_between(source, since, until, state)


@functools.lru_cache(maxsize=4)
def _observed_between(source: Source, since: float | None, until: float | None, state: Hashable) -> Setup:
    """It is slow, and the form asks each time it is shown. `state` changes when the answer is out of date."""
    return _observed(source, store.read([source], since, until))


def drafted(now: Setup, wanted: NewReplay) -> Setup:
    return Setup(drafted_policy(now.policy, wanted), drafted_hardware(now.hardware, wanted), wanted.reroute)


def drafted_policy(now: PolicyDocument, wanted: NewReplay) -> PolicyDocument:
    return wanted.policy.applied_to(now if wanted.base == "current" else PolicyDocument())


def drafted_hardware(now: Hardware, wanted: NewReplay) -> Hardware:
    """It is `now` itself where nothing differs."""
    if wanted.cpus:
        gpus = now.gpus if wanted.gpus is None else wanted.gpus
        return now if now.is_bag and (now.cpus, now.gpus) == (wanted.cpus, gpus) else Hardware.bag(wanted.cpus, gpus)
    if not wanted.add_nodes:
        return Hardware.of_groups(wanted.nodes) if wanted.nodes else now
    more = Hardware.of_groups(wanted.add_nodes)
    if now.is_bag:
        return Hardware.bag(now.cpus + more.cpus, now.gpus + more.gpus)
    last = max(node.id for node in now.nodes)
    added = (replace(node, id=last + node.id, name=f"added{node.id}") for node in more.nodes)
    return Hardware((*now.nodes, *added), now.origin)
