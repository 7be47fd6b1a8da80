"""Trouble with what the console does to nodes by itself."""

from django.urls import reverse

from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.troubles import Findings, Trouble
from gridconsole.elastic import troubles as elastic
from gridconsole.upgrades.models import Rollout, Step


def elastic_failing() -> Findings:
    troubles = [
        Trouble(
            f"{each.pool}/{each.group}/{each.kind}", each.text, reverse("pool", args=[each.pool.name]), each.pool.id
        )
        for each in elastic.troubles()
    ]
    return Findings(Kind.ELASTIC_FAILING, troubles)


def _public_reason(rollout: Rollout) -> str:
    """Everyone sees the alert, and the reason names a node."""
    return "" if Step.objects.filter(rollout=rollout, node__pool__is_restricted=True).exists() else rollout.reason


def upgrades_halted() -> Findings:
    troubles = [
        Trouble(
            f"upgrade {each}",
            f"An upgrade of agents has halted until it is continued or cancelled. {_public_reason(each)}".strip(),
            reverse("rollout", args=[each.id]),
        )
        for each in Rollout.objects.filter(is_open=True, state=Rollout.State.HALTED)
    ]
    return Findings(Kind.UPGRADE_HALTED, troubles)
