"""Slurm, as a bridge needs it."""

import re
import time
from collections.abc import Sequence

from gridagent.bridges.adapter import History, Listing, Machines, NoHistory, clean
from gridagent.bridges.job_folder import JobFolder
from gridagent.bridges.programs import Failed
from gridagent.bridges.slurm import jobs, nodes, settings, submitting
from gridagent.bridges.slurm.checks import NO_ACCOUNTING, checks
from gridagent.bridges.slurm.commands import Commands, Row, timestamp
from gridagent.bridges.slurm.settings import named
from gridagent.runner.identity import Identity
from gridconsole import bridge_protocol as wire
from gridconsole.formats.indices import parse_indices

QUEUE = "queue"
_CONFIGURATION_KEPT_S = 300
_PATTERNS_KEPT = 200_000
_ENDED_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,TO"


class Slurm:
    queues: Sequence[str] = (QUEUE,)

    def __init__(self, timeout_s: float) -> None:
        self._slurm = Commands(timeout_s)
        self._patterns: dict[str, jobs.Patterns] = {}
        self._configured: tuple[Row, float] = ({}, 0.0)

    def _configuration(self) -> Row:
        if time.monotonic() >= self._configured[1]:
            self._configured = self._slurm.configuration(), time.monotonic() + _CONFIGURATION_KEPT_S
        return self._configured[0]

    def title(self, source: str) -> str:
        return "Nodes and partitions" if source == wire.NODES else "The queue"

    def machines(self) -> Machines:
        found = nodes.nodes_in(self._slurm.listed(["sinfo", "--all", "--Node"], nodes.FIELDS))
        try:
            return Machines(found, settings.read_settings(self._slurm, self._configuration()), [])
        except Failed as error:
            return Machines(found, None, [], f"Partitions, their limits and reservations cannot be read: {error}")

    def listing(self, source: str) -> Listing:
        for key in list(self._patterns)[:-_PATTERNS_KEPT]:
            del self._patterns[key]
        rows = self._slurm.listed(["squeue", "--all", "--local", "--states=all"], jobs.QUEUE_FIELDS)
        return jobs.listing_of(rows, self._patterns)

    def history(self, source: str, since: float, until: float) -> History:
        if not settings.has_accounting(self._configuration()):
            raise NoHistory(NO_ACCOUNTING)
        first, last = timestamp(since), timestamp(until)
        options = [
            "--allusers",
            "--duplicates",
            f"--state={_ENDED_STATES}",
            f"--starttime={first}",
            f"--endtime={last}",
        ]
        return jobs.history_of(self._slurm.accounted(options, jobs.HISTORY_FIELDS), self._patterns)

    def check(self) -> list[wire.SetupCheck]:
        return list(checks(self._slurm))

    def check_readable(self, source: str) -> None:
        """A cluster's nodes and front ends share their folders."""

    def submit(self, order: wire.Submit, folder: JobFolder) -> tuple[str, str]:
        key = submitting.submit(order, folder, self._slurm.timeout_s)
        if "stdout" not in (order.job.left_to_script or ()):
            here = (folder.cwd or folder.path).replace("%", "%%")
            out, err = (
                each if each[0] == "/" else f"{here}/{each}" for each in submitting.file_patterns(order.job, folder)[1:]
            )
            self._patterns[key] = out, err
        return QUEUE, key

    def act(self, orders: Sequence[wire.Act], account: Identity | None) -> None:
        ids = [_id_of(each) for each in orders]
        if orders[0].action == "cancel":
            self._slurm.run("scancel", "--", *ids, account=account)
            return
        try:  # Unlike `hold`, `uhold` lets the owner release it.
            self._slurm.run(
                "scontrol", "uhold" if orders[0].action == "hold" else "release", ",".join(ids), account=account
            )
        except Failed as error:
            # It complains of an array's tasks that have ended, and acts on the rest.
            if re.sub(r"(?:\S+: )?Job has already finished(?: for job \S+)?", "", str(error)).strip():
                raise

    def change(self, order: wire.Change) -> None:
        slurm = self._slurm
        match order:
            case wire.Drain():
                # scontrol strips a pair of quotes, if there is one.
                reason = clean(order.reason) or "Drained"
                slurm.run("scontrol", "update", _node_names(order.nodes), "State=DRAIN", f'Reason="{reason}"')
            case wire.Resume():
                slurm.run("scontrol", "update", _node_names(order.nodes), "State=RESUME")
            case wire.SetPartition():
                settings.set_partition(slurm, order)
            case wire.RemovePartition():
                slurm.run("scontrol", "delete", f"PartitionName={named(order.name)}")
            case wire.Reserve():
                settings.reserve(slurm, order.reservation)
            case wire.Unreserve():
                if any(row.get("reservationname") == order.name for row in slurm.shown("reservation")):
                    slurm.run("scontrol", "delete", f"ReservationName={named(order.name)}")
            case _:
                raise Failed("Slurm has no equivalent of that.")


def _node_names(names: Sequence[str]) -> str:
    return f"NodeName={','.join(map(named, names))}"


def _id_of(order: wire.Act) -> str:
    if not (order.key.isascii() and order.key.isdigit()):
        raise Failed(f"{order.key[:80]!r} is not a job id.")
    if not order.indices:
        return order.key
    return f"{order.key}_[{','.join(f'{run[0]}-{run[-1]}' for run in parse_indices(order.indices))}]"
