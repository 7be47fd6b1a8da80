"""Every change to a policy. Each one makes a new version."""

from collections.abc import Callable

from django.db import transaction

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.policy import files, history
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.history import Version
from gridconsole.policy.models import PolicyVersion
from gridconsole.policy.requests import PolicyChange, PolicyImport, Rollback, Saving
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Pool
from gridconsole.ui.refusals import Conflict


def change(actor: User, pool: Pool, request: PolicyChange) -> Version:
    return _save(actor, pool, request, "changed", request.applied_to)


def replace(actor: User | str, pool: Pool, document: PolicyDocument, request: Saving) -> Version:
    """A name in place of a user is a part of the console."""
    return _save(actor, pool, request, "changed", lambda _: document)


def import_file(actor: User, pool: Pool, request: PolicyImport) -> Version:
    require(actor, Action.MANAGE_POLICY)
    document = files.from_file(request.file)
    return _save(actor, pool, request, "imported", lambda _: document, "Imported from a file")


def roll_back(actor: User, pool: Pool, request: Rollback) -> Version:
    require(actor, Action.MANAGE_POLICY)
    document = history.find(actor, pool, request.to).document
    return _save(actor, pool, request, "rolled back", lambda _: document, f"Rolled back to version {request.to}")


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
        require(actor, Action.MANAGE_POLICY)
    # Saves take turns, so each sees the one before. `no_key` lets jobs be submitted to the pool meanwhile.
    Pool.objects.select_for_update(no_key=True).get(id=pool.id)
    current = Version.of(pool.policy_versions.first())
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
