"""What the bridge can do in this HTCondor pool, and what it lacks."""

import fnmatch
import os
import re
from collections.abc import Iterator

from gridagent.bridges.adapter import check
from gridagent.bridges.htcondor.ads import RealAd
from gridagent.bridges.htcondor.bindings import Bindings
from gridagent.bridges.programs import Failed
from gridagent.runner.identity import own_identity
from gridconsole.bridge_protocol import SetupCheck

LOCATION = ["Name", "Machine", "MyAddress", "MyType", "CondorVersion"]


def checks(condor: Bindings) -> Iterator[SetupCheck]:
    try:
        startds = condor.ads("ads", kind="Startd", names=LOCATION)
    except Failed as error:
        yield check("Read the collector", f"{error} It needs ALLOW_READ there, and perhaps an IDTOKEN.", "")
        return
    yield check("Read the collector", "", f"It lists {len(startds):,} slots.")
    not_root = f"The bridge runs as {own_identity().name}, so it submits and reads output only for that account."
    yield check("Act as each user", os.geteuid() != 0 and f"{not_root} Run it as root.", "The bridge is root.")
    yield from _of_schedd(condor)
    if startds:
        yield from _of_startd(condor, startds[0])


def _of_schedd(condor: Bindings) -> Iterator[SetupCheck]:
    try:
        schedd = condor.call("local_schedd")
        me = condor.call("ping", daemon=schedd, level="WRITE")
        supers, history = condor.call("settings", daemon=schedd, names=["QUEUE_SUPER_USERS", "HISTORY"])
    except Failed as error:
        yield check("Submit", f"It needs a schedd on its own machine, and ALLOW_WRITE there. {error}", "")
        return
    name = RealAd(schedd).text("name")
    yield check("Submit", "", f"To the schedd {name}.")
    yield check("Read history", not history and f"Set HISTORY on the schedd {name}, or ends go unrecorded.", "Yes.")
    is_super = {me, me.partition("@")[0]} & set(re.split(r"[,\s]+", supers))
    yield check("Act on anyone's jobs", not is_super and f"Add {me} to QUEUE_SUPER_USERS on {name}.", f"As {me}.")


def _of_startd(condor: Bindings, startd: RealAd) -> Iterator[SetupCheck]:
    machine = startd.text("machine")
    try:
        me = condor.call("ping", daemon=startd.source, level="ADMINISTRATOR")
        names = ["ENABLE_RUNTIME_CONFIG", "SETTABLE_ATTRS_ADMINISTRATOR", "STARTD_SETTABLE_ATTRS_ADMINISTRATOR"]
        is_enabled, *settable = condor.call("settings", daemon=startd.source, names=names)
    except Failed as error:
        problem = f"Add the bridge's identity to ALLOW_ADMINISTRATOR on each machine. {machine} says: {error}"
        yield check("Drain machines, and apply policy", problem, "")
        return
    yield check("Drain machines", "", f"As {me}. It was tried on {machine}.")
    patterns = re.split(r"[,\s]+", " ".join(settable).upper())
    lacking = ["ENABLE_RUNTIME_CONFIG = True"] * (is_enabled.lower() != "true")
    if not any(fnmatch.fnmatchcase("START", each) for each in patterns):
        lacking.append("STARTD.SETTABLE_ATTRS_ADMINISTRATOR = START")
    advice = f"Set {' and '.join(lacking)} on each machine, and restart it. Or install the policy's file by hand."
    yield check("Apply policy", bool(lacking) and advice, f"{machine} lets START be set.")
