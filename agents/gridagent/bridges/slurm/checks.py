"""What the bridge can do on this Slurm cluster, and what it lacks."""

import os
import shutil
from collections.abc import Iterator

from gridagent.bridges.adapter import check
from gridagent.bridges.programs import Failed
from gridagent.bridges.slurm.commands import Commands, Row
from gridagent.bridges.slurm.settings import enforces_limits, has_accounting
from gridagent.runner.identity import own_identity
from gridconsole.bridge_protocol import SetupCheck

NO_ACCOUNTING = (
    "Slurm keeps no accounting here, so history is missing: the reports have only the jobs that the bridge saw end. "
    "To keep it, set AccountingStorageType=accounting_storage/slurmdbd."
)
_COMMANDS = ("squeue", "sinfo", "scontrol", "sbatch", "scancel", "sacct", "sacctmgr")


def checks(slurm: Commands) -> Iterator[SetupCheck]:
    missing = ", ".join(each for each in _COMMANDS if not shutil.which(each))
    yield check("Slurm's commands", missing and f"Not on the bridge's PATH: {missing}.", "All are on the PATH.")
    try:
        configuration = slurm.configuration()
    except Failed as error:
        yield check("Reach the controller", str(error), "")
        return
    cluster = f"Cluster {configuration.get('clustername')}, Slurm {configuration.get('slurm_version')}."
    yield check("Reach the controller", "", cluster)
    me, level = own_identity().name, _level(slurm, configuration)
    is_private = "jobs" in configuration.get("privatedata", "") and not level
    grant = f"Run the bridge as root, or: sacctmgr modify user {me} set AdminLevel="
    yield check("See every job", is_private and f"PrivateData hides others' jobs from {me}. {grant}Operator", "Yes.")
    yield check("Read history", _accounting_problem(slurm, configuration), "From slurmdbd.")
    not_root = f"The bridge runs as {me}, so it submits and reads output only for that account. Run it as root."
    yield check("Act as each user", os.geteuid() != 0 and not_root, "The bridge is root, and drops to each account.")
    yield check(
        "Act on anyone's jobs, and reserve nodes", not level and f"{me} is no operator. {grant}Operator", "Yes."
    )
    lacking = level != "Administrator" and f"{me} is no administrator. {grant}Admin"
    yield check("Drain nodes, and change partitions", lacking, "Yes.")
    unenforced = (
        "A QOS's limits have no effect until there is accounting, and AccountingStorageEnforce includes limits."
    )
    yield check("Per-user limits", not enforces_limits(configuration) and unenforced, "Slurm enforces them.")


def _level(slurm: Commands, configuration: Row) -> str:
    if os.geteuid() == 0 or configuration.get("slurmuser", "").endswith(f"({os.geteuid()})"):
        return "Administrator"
    try:
        asked = ("show", "user", f"Name={own_identity().name}", "format=Admin")
        level = slurm.run("sacctmgr", "--noheader", "--parsable2", *asked).strip()
    except Failed:
        return ""
    return level if level in ("Operator", "Administrator") else ""


def _accounting_problem(slurm: Commands, configuration: Row) -> str:
    if not has_accounting(configuration):
        return NO_ACCOUNTING
    try:
        slurm.accounted(["--starttime=now-1"], ["JobID"])
    except Failed as error:
        return f"sacct fails: {error}"
    return ""
