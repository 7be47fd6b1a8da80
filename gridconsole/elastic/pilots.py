"""Starting a node as a job in a bridged pool. It runs as the user whose work it is for, and takes only that user's."""

import contextlib
import shlex

from django.conf import settings
from django.db import transaction

from gridconsole.elastic import membership
from gridconsole.elastic.models import ACTOR, Member, Run
from gridconsole.elastic.provisioners import Pilots
from gridconsole.jobs import services as jobs
from gridconsole.jobs.requests import JobRequest
from gridconsole.pools.installers import fetch_command
from gridconsole.pools.models import Node
from gridconsole.pools.outside import Ability
from gridconsole.pools.services import unheld_credential
from gridconsole.ui.refusals import Refusal

_AGENT_MB = 256  # Asked for on top of what the node offers.
_LINGERS_S = 120  # The scaler stops it first, unless the console is out of reach.
# The agent is not the script's last process, since its folder is to be removed. HTCondor signals only the script.
_SCRIPT = """\
folder=$(mktemp -d) || exit
trap 'rm -rf "$folder"' EXIT
export GRID_HOME="$folder/install"
{agent} --state-dir "$folder/state" --scratch-dir "$folder" {options} &
agent=$!
trap 'kill $agent; wait $agent' TERM INT
wait $agent
"""


def _fence(run: Run, only_for: str) -> None:
    """Whoever ran the last agent has its credential, so that ends before the node is anyone else's."""
    with transaction.atomic():
        node = Node.objects.filter(name=run.node_name, elastic_member__group=run.group, elastic_member__was_made=True)
        node.filter(credential_digest__isnull=False).update(credential_digest=unheld_credential(), only_for=only_for)
        membership.forget_machine(run.group, node)
        membership.reread(run.group.pool_id, list(node.values_list("id", flat=True)))


def prepare(run: Run) -> None:
    """Before there is a token to join with."""
    _fence(run, run.user.username if run.user else "")


def start(run: Run, provisioner: Pilots, token: str) -> tuple[str, str]:
    """How it failed, if it did, and what to show as its output."""
    group = run.group
    if run.user is None or not (group.cpus and group.memory_mb):
        return "It has no user to run as, or no size.", ""
    options = ["--name", run.node_name, "--cpus", group.cpus, "--memory-mb", group.memory_mb]
    options += ["--leave-after", group.idle_s + group.cooldown_s + _LINGERS_S]
    installed = provisioner.agent and shlex.join([provisioner.agent, "run", "--url", settings.PUBLIC_URL])
    script = _SCRIPT.format(
        agent=installed or f"{fetch_command('agent')} | sh -s --", options=shlex.join(map(str, options))
    )
    try:
        wanted = JobRequest.checked(
            **{name: getattr(provisioner, name) for name in ("pool", "queue", "project")},
            name=f"gridconsole node {run.node_name}",
            script=script,
            env={**provisioner.env, "GRID_JOIN_TOKEN": token},
            cpus=group.cpus,
            memory_mb=group.memory_mb + _AGENT_MB,
            gpus=group.gpus,
            time_limit_s=provisioner.job_time_limit,
            rerunnable=False,
            notify=[],
        )
        job = jobs.submit(run.user, wanted)
    except Refusal as refusal:
        return f"Its job was refused. {refusal}", ""
    Member.objects.filter(node__name=run.node_name).update(pilot=job)
    return "", f"Submitted job {job.id} to pool {job.pool}, as {job.account}."


def stop(run: Run) -> tuple[str, str]:
    """Even if its job cannot be cancelled, an agent that is no longer let in exits."""
    _fence(run, "")
    member = Member.objects.filter(node__name=run.node_name, pilot__isnull=False).select_related("pilot__pool").first()
    if member is None or (job := member.pilot) is None:
        return "", ""
    Member.objects.filter(pk=member.pk).update(pilot=None)
    if job.finished_at or not job.pool.outside:
        return "", f"Job {job.id} had ended."
    with contextlib.suppress(Refusal), transaction.atomic():
        job.pool.require(Ability.ACT)
        job.pool.outside.act(ACTOR, "cancel", [job.id])
        return "", f"Cancelled job {job.id}."
    return "", f"Job {job.id} cannot be cancelled now. It ends by itself, since its agent is no longer let in."
