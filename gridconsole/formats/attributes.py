"""The attributes that gridconsole sets, under HTCondor's names, and what others may add to them."""

import functools
from collections.abc import Iterable, Mapping

from gridconsole import classad

MAX_ATTRIBUTES = 100
MAX_ATTRIBUTES_LENGTH = 64 * 1024

NODE_ATTRIBUTES = {
    "Machine": "The node's name",
    "Name": "The slot's name, such as slot1@node",
    "OpSys": "The operating system",
    "Arch": "The kind of processor",
    "SlotID": "The slot's number, from 1",
    "PartitionableSlot": "Whether it is carved up on demand",
    "Cpus": "The slot's cores, free or not",
    "Memory": "The slot's memory in MiB, free or not",
    "GPUs": "The slot's GPUs, free or not",
    "GPUs_DeviceName": "Their model, if they are all of one",
    "GPUs_GlobalMemoryMb": "The memory of the smallest, in MiB",
    "GPUs_Capability": "The compute capability of the oldest",
    "TotalCpus": "The whole node's cores",
    "TotalMemory": "The whole node's memory in MiB",
    "TotalGPUs": "The whole node's GPUs",
    "Disk": "Free scratch space in KiB",
    "LoadAvg": "The node's load average over a minute",
    "KeyboardIdle": "Seconds since anyone typed there, or moved its mouse",
    "OwnerLoad": "Its cores that are busy with anything but the grid's work",
    "HasApptainer": "Whether it can run images with Apptainer",
    "HasPodman": "Whether it can run images with Podman",
    "ClockMin": "Minutes since midnight, by the node's clock",
    "ClockDay": "The day of the week there, from 0 for Sunday",
}
JOB_ATTRIBUTES = {
    "Owner": "The user who submitted it",
    "AcctGroup": "Its project",
    "RequestCpus": "Cores for each task",
    "RequestMemory": "Memory for each task, in MiB",
    "RequestGPUs": "GPUs for each task",
    "AllowedExecuteDuration": "Its time limit in seconds",
    "ClusterId": "Its id",
    "QDate": "When it was submitted, in seconds since 1970",
    "JobPrio": "Its priority",
    "Requirements": "What it requires of a node",
    "Rank": "How much it prefers a node",
}
PERIODIC_ATTRIBUTES = {
    "ProcId": "The task's index",
    "JobStatus": "1 while it waits, 2 while it runs, 5 while it is held",
    "EnteredCurrentStatus": "Since when, in seconds since 1970",
    "JobCurrentStartDate": "When its running attempt started",
    "JobCurrentStartExecutingDate": "The same",
    "ShadowBday": "The same",
    "RemoteWallClockTime": "Seconds that its running attempt has run",
    "NumJobStarts": "Its attempts so far",
    "JobRunCount": "The same",
    "NumShadowStarts": "The same",
    "HoldReasonCode": "1 if a person held it, 3 if periodic_hold did",
    "ServerTime": "Now, in seconds since 1970",
}
# A node's own value of one of these takes the place of ours, since nodes were once free to define them.
DEFAULTS_OF_NODES = ("KeyboardIdle", "OwnerLoad", "HasApptainer", "HasPodman")
# In START a bare name is the node's first, so a node with an Owner of its own would hide every job's.
KEPT_FROM_NODES = (*(name for name in NODE_ATTRIBUTES if name not in DEFAULTS_OF_NODES), *JOB_ATTRIBUTES)
MEASURED_BY_AGENTS = frozenset({"keyboardidle", "ownerload", "loadavg", "clockmin", "clockday"})  # For scavenging.
_LANGUAGE = ("CurrentTime", "MY", "TARGET")


def checked_attributes(given: Mapping[str, str], ours: Iterable[str]) -> dict[str, str]:
    """Names to expression text, if none is one of `ours`. Raises `ValueError`, naming the one at fault."""
    if len(given) > MAX_ATTRIBUTES or sum(len(name + text) for name, text in given.items()) > MAX_ATTRIBUTES_LENGTH:
        raise ValueError(f"must be at most {MAX_ATTRIBUTES} attributes, of {MAX_ATTRIBUTES_LENGTH:,} characters in all")
    taken = {name.lower(): f"{name} is set by gridconsole" for name in (*ours, *_LANGUAGE)}
    for name, text in given.items():
        if name.lower() in taken:
            raise ValueError(taken[name.lower()])
        if not classad.is_attribute_name(name):
            raise ValueError(f"{name[:80]!r} is not an attribute's name: use letters, digits and _")
        taken[name.lower()] = f"{name} is given twice, and letter case does not tell names apart"
        try:
            classad.parse(text)
        except classad.ExpressionError as error:
            raise ValueError(f"{name}, {error}") from None
    return {name: text.strip() for name, text in given.items()}


def parsed_or_error(text: str) -> classad.Value | classad.Expression:
    try:
        return classad.parse(text)
    except classad.ExpressionError:
        return classad.ERROR


def as_ad(attributes: Iterable[tuple[str, str]]) -> classad.Ad:
    return {name.lower(): parsed_or_error(text) for name, text in attributes}


@functools.lru_cache(maxsize=64)
def local_clock(utc_offset_s: int) -> dict[str, classad.Expression]:
    seconds = f"(time() + {utc_offset_s})"
    # The first of January 1970 was a Thursday.
    texts = {"clockmin": f"{seconds} / 60 % 1440", "clockday": f"({seconds} / 86400 + 4) % 7"}
    return {name: classad.parse(text) for name, text in texts.items()}


def overlaid(under: Mapping[str, str], over: Mapping[str, str]) -> dict[str, str]:
    """Both sets of attributes. Letter case does not tell names apart."""
    return dict({name.lower(): (name, text) for name, text in (*under.items(), *over.items())}.values())
