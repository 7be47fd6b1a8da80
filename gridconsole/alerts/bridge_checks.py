"""Trouble with the pools that other schedulers run."""

from django.urls import reverse

from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.troubles import Findings, Trouble
from gridconsole.pools.models import Pool


def of_bridged_pools() -> tuple[Findings, Findings]:
    """Those that are stale, and those that have drifted. One that has never been heard is still being set up."""
    stale, drifted = [], []
    for pool in Pool.bridged():
        assert pool.outside
        as_of, troubles = pool.outside.freshness()
        if as_of and troubles:
            text = f"What the console shows of pool {pool} is out of date. {' '.join(troubles[:3])}"
            stale.append(Trouble(pool.name, text, reverse("bridge", args=[pool.name]), pool.id))
        if drift := pool.outside.drift():
            drifted.append(Trouble(pool.name, drift, reverse("comparison", args=[pool.name]), pool.id))
    return Findings(Kind.SCHEDULER_STALE, stale), Findings(Kind.POLICY_DRIFT, drifted)
