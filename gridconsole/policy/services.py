"""Every change to a policy. Each one makes a new version."""

from collections.abc import Callable

from django.db import transaction

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.formats.text import counted
from gridconsole.policy import files, history
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.history import Version
from gridconsole.policy.locking import lock_pool
from gridconsole.policy.models import PolicyVersion
from gridconsole.policy.requests import PolicyChange, PolicyImport, PolicyParts, Rollback, Saving, ServerChoice
from gridconsole.policy.scavenging import FOR_SERVERS
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Pool
from gridconsole.scheduler.survey import listed
from gridconsole.ui.refusals import Conflict, Refusal


def change(actor: User, pool: Pool, request: PolicyChange) -> Version:
    return _save(actor, pool, request, "changed", request.applied_to)


def replace(actor: User | str, pool: Pool, document: PolicyDocument, request: Saving) -> Version:
    """A name in place of a user is a part of the console."""
    return _save(actor, pool, request, "changed", lambda _: document)


def import_file(actor: User, pool: Pool, request: PolicyImport) -> Version:
    require(actor, Action.MANAGE_POLICY, pool_id=pool.id)
    document = files.from_file(request.file)
    return _save(actor, pool, request, "imported", lambda _: document, "Imported from a file")


def roll_back(actor: User, pool: Pool, request: Rollback) -> Version:
    require(actor, Action.MANAGE_POLICY, pool_id=pool.id)
    document = history.find(actor, pool, request.to).document
    return _save(actor, pool, request, "rolled back", lambda _: document, f"Rolled back to version {request.to}")


def scavenge_servers(actor: User, pool: Pool, choice: ServerChoice) -> tuple[Version, list[str]]:
    """Adds them to the rule for servers, which goes first if it is new. Returns their names too."""
    require(actor, Action.MANAGE_POLICY, pool_id=pool.id)
    names = _servers_to_scavenge(pool, choice.servers)

    def revise(document: PolicyDocument) -> PolicyDocument:
        rules = [each.model_dump() for each in document.scavenging]
        if (rule := next((each for each in rules if each["name"] == FOR_SERVERS.name), None)) is None:
            rules.insert(0, rule := FOR_SERVERS.model_dump())
        rule["servers"] = sorted({*rule["servers"], *names})
        return PolicyParts.checked(scavenging=rules).applied_to(document)

    return _save(actor, pool, Saving(), "changed", revise, f"Scavenge {counted(len(names), 'idle server')}"), names


def _servers_to_scavenge(pool: Pool, wanted: list[str] | None) -> list[str]:
    monitored = pool.nodes.filter(monitor_only=True, credential_digest__isnull=False, outside_name="")
    is_willing = dict(monitored.values_list("name", "can_scavenge"))
    if strangers := [name for name in wanted or () if name not in is_willing]:
        raise Refusal({"servers": f"pool {pool} has no monitor-only node named {listed(strangers)}"})
    if unwilling := [name for name in wanted or () if not is_willing[name]]:
        raise Conflict(f"The agent of {listed(unwilling)} must first be started with --allow-scavenging.")
    if not (names := sorted({*(wanted or filter(is_willing.get, is_willing))})):
        raise Conflict(f"Pool {pool} has no monitor-only node whose agent was started with --allow-scavenging.")
    return names


@transaction.atomic
def _save(
    actor: User | str,
    pool: Pool,
    request: Saving,
    action: str,
    revise: Callable[[PolicyDocument], PolicyDocument],
    default_note: str = "",
) -> Version:
    if not isinstance(actor, str):
        require(actor, Action.MANAGE_POLICY, pool_id=pool.id)
    lock_pool(pool.id)
    current = history.version_in_force(pool)
    if request.version not in (None, current.number):
        by = f", saved by {current.author}" if current.author else ""
        raise Conflict({"version": f"the policy is at version {current.number}{by}, not {request.version}"})
    row = PolicyVersion.objects.create(
        pool=pool,
        number=current.number + 1,
        document=revise(current.document).model_dump(),
        author=str(actor),
        note=request.note or default_note,
    )
    inbox.post(pool.id, Intent.Action.REREAD_POLICY)
    audit.record(actor, action, "policy", pool, ": ".join(filter(None, [f"version {row.number}", row.note])))
    return Version.of(row)
