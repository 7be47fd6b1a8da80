"""Reading and changing partitions, their QOS, and reservations."""

import re
import time
from collections.abc import Mapping

from gridagent.bridges.adapter import clean
from gridagent.bridges.programs import Failed
from gridagent.bridges.slurm.commands import Commands, Row, span_s, timestamp, whole
from gridconsole.bridge_protocol import Limits, Partition, Reservation, SetPartition, Settings
from gridconsole.formats.hostlists import parse_hosts

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]*")
_VALUE = re.compile(r"[A-Za-z0-9._,:=\[\]-]*")
_OF_A_PARTITION = {"Nodes", "MaxTime", "DefaultTime", "State", "OverSubscribe", "PriorityTier", "AllowAccounts", "QoS"}
_OF_A_QOS = {"MinTRESPerJob", "MaxTRESPerJob", "MaxJobsPerUser", "MaxSubmitJobsPerUser"}
_QOS_FIELDS = "Name,MinTRES,MaxTRES,MaxJobsPU,MaxSubmitPU"
_MOST_NODES = 100_000


def has_accounting(configuration: Row) -> bool:
    return "slurmdbd" in configuration.get("accountingstoragetype", "")


def enforces_limits(configuration: Row) -> bool:
    return bool(re.search("limits|safe|all", configuration.get("accountingstorageenforce", "")))


def named(name: str) -> str:
    """Slurm's commands would take some other text for an option, or for another setting."""
    if not _NAME.fullmatch(name):
        raise Failed(f"{name[:80]!r} is not a name that the bridge passes to Slurm.")
    return name


def read_settings(slurm: Commands, configuration: Row) -> Settings:
    rows = [row for row in slurm.shown("partition") if "partitionname" in row]
    has_limits = has_accounting(configuration)
    limits = _read_limits(slurm) if has_limits and any(row.get("qos") for row in rows) else {}
    reservations = (_reservation(row) for row in slurm.shown("reservation") if "reservationname" in row)
    partitions = (_partition(row, limits) for row in rows)
    return Settings(tuple(partitions), tuple(reservations), has_limits, enforces_limits(configuration))


def _read_limits(slurm: Commands) -> dict[str, Limits]:
    def cpus(text: str) -> int | None:
        return int(found[1]) if (found := re.search("(?:^|,)cpu=([0-9]+)", text)) else None

    lines = slurm.run("sacctmgr", "--noheader", "--parsable2", "show", "qos", f"format={_QOS_FIELDS}").splitlines()
    rows = [cells for line in lines if len(cells := line.split("|")) == len(_QOS_FIELDS.split(","))]
    return {
        name: Limits(clean(name, 100), cpus(least), cpus(most), *(int(each) if each else None for each in per_user))
        for name, least, most, *per_user in rows
    }


def _partition(row: Row, limits: Mapping[str, Limits]) -> Partition:
    accounts = row.get("allowaccounts", "ALL")
    return Partition(
        name=clean(row["partitionname"], 100),
        state=row.get("state", "UP"),
        is_default=row.get("default") == "YES",
        max_time_s=span_s(row.get("maxtime", "")),
        default_time_s=span_s(row.get("defaulttime", "")),
        exclusive=row.get("oversubscribe") == "EXCLUSIVE" or row.get("exclusive") == "NODE",
        priority_tier=whole(row.get("prioritytier", "1")),
        accounts=() if accounts in ("", "ALL") else tuple(accounts.split(",")[:1000]),
        limits=limits.get(row.get("qos", "")),
    )


def _reservation(row: Row) -> Reservation:
    return Reservation(
        name=clean(row["reservationname"], 100),
        starts_at=whole(row.get("starttime", "")),
        ends_at=whole(row.get("endtime", "")),
        nodes=tuple(parse_hosts(row.get("nodes", ""), _MOST_NODES)),
        users=clean(row.get("users", ""), 1000),
        accounts=clean(row.get("accounts", ""), 1000),
        is_maintenance="MAINT" in row.get("flags", ""),
    )


def _assignments(settings: Mapping[str, str], known: set[str]) -> list[str]:
    for name, value in settings.items():
        if name not in known or not _VALUE.fullmatch(value):
            raise Failed(f"The bridge does not set {name[:80]} to {value[:80]!r}.")
    return [f"{name}={value}" for name, value in settings.items()]


def set_partition(slurm: Commands, order: SetPartition) -> None:
    settings = _assignments(order.settings, _OF_A_PARTITION)
    if limits := _assignments(order.qos_settings, _OF_A_QOS):
        if (qos := named(order.qos)).lower() not in _read_limits(slurm):
            slurm.run("sacctmgr", "--immediate", "add", "qos", f"Name={qos}")
        try:
            slurm.run("sacctmgr", "--immediate", "modify", "qos", "where", f"Name={qos}", "set", *limits)
        except Failed as error:
            if "Nothing modified" not in str(error):
                raise
    if settings:
        slurm.run("scontrol", "create" if order.is_new else "update", f"PartitionName={named(order.name)}", *settings)


def reserve(slurm: Commands, wanted: Reservation) -> None:
    """A magnetic one draws in its holder's jobs, which then need not name it."""
    start, end = timestamp(wanted.starts_at), timestamp(wanted.ends_at)
    exists = any(row.get("reservationname") == wanted.name for row in slurm.shown("reservation"))
    holder = f"Accounts={named(wanted.accounts)}" if wanted.accounts else f"Users={named(wanted.users or 'root')}"
    settings = [f"EndTime={end}", f"Nodes={','.join(map(named, wanted.nodes))}", holder]
    if wanted.starts_at > time.time() or not exists:
        settings.insert(0, f"StartTime={start if wanted.starts_at > time.time() else 'now'}")
    if not exists:
        settings.append(f"Flags=IGNORE_JOBS,{'MAINT' if wanted.is_maintenance else 'MAGNETIC'}")
    slurm.run("scontrol", "update" if exists else "create", f"ReservationName={named(wanted.name)}", *settings)
