"""A page's WebSocket. It only ever says "fetch yourself again", so what a user sees is still decided by the views."""

from collections.abc import Collection
from typing import Any, NamedTuple

from channels.db import database_sync_to_async
from django.contrib.sessions.models import Session
from django.db.models import prefetch_related_objects
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed, allowed_somewhere
from gridconsole.control.admission import AdmittedSocket, Doorkeeper
from gridconsole.control.nudges import Follower
from gridconsole.jobs.models import Job
from gridconsole.pools.visibility import hidden_from, hidden_from_each
from gridconsole.ui import live
from gridconsole.ui.body_limit import Message, Receive, Send


class _Standing(NamedTuple):
    password_hash: str
    actions: frozenset[Action]
    is_limited: bool
    role_pool_ids: frozenset[int]
    hidden_pool_ids: frozenset[int]


class _SignIn(NamedTuple):
    """It no longer holds once the user signs out, is disabled, gets another password, or may do or see other things."""

    session_key: str
    user_id: int
    standing: _Standing


def _standing_of(user: User, hidden_pool_ids: frozenset[int]) -> _Standing:
    actions = frozenset(action for action in Action if allowed_somewhere(user, action))
    return _Standing(user.get_session_auth_hash(), actions, user.is_limited, user.role_pool_ids, hidden_pool_ids)


def _still_signed_in(sign_ins: Collection[_SignIn]) -> set[_SignIn]:
    sessions = Session.objects.filter(pk__in={each.session_key for each in sign_ins}, expire_date__gt=timezone.now())
    keys = set(sessions.values_list("pk", flat=True))
    users = list(User.objects.filter(id__in={each.user_id for each in sign_ins}))
    prefetch_related_objects([user for user in users if user.is_limited], "role_pools")
    hidden = hidden_from_each(users)
    standings = {user.id: _standing_of(user, hidden[user.id]) for user in users}
    return {each for each in sign_ins if each.session_key in keys and standings.get(each.user_id) == each.standing}


_doorkeeper = Doorkeeper(_still_signed_in)


class _Hearing(NamedTuple):
    is_nudged: bool = True
    output_group: str | None = None


def _hearing_for(user: User, job_id: int | None, hidden_pool_ids: frozenset[int]) -> _Hearing:
    if job_id is not None:
        for owner_id, pool_id in Job.objects.filter(id=job_id).values_list("owner_id", "pool_id"):
            if allowed(user, Action.INSPECT_JOB, owner_id, pool_id):
                return _Hearing(output_group=live.output_group(job_id))
            if pool_id in hidden_pool_ids:
                return _Hearing(is_nudged=False)  # As silent as for a job that does not exist.
    return _Hearing()


class PageSocket(AdmittedSocket):
    """Follows one job and its output, or with no job named, everything that a queue row shows."""

    job_id: int | None = None
    _follower: Follower | None = None

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            if self._follower:
                self._follower.leave()

    async def connect(self) -> None:
        user, self.job_id = self.scope["user"], self.scope["url_route"]["kwargs"].get("job_id")
        if admission := await database_sync_to_async(self._admission)(user):
            hearing, sign_in = admission
            await self.admit([hearing.output_group] if hearing.output_group else [], _doorkeeper, sign_in)
            if hearing.is_nudged:
                self._follower = Follower(self.job_id, lambda: self.pass_on(text_data="changed"))
        else:
            await self.close()

    def _admission(self, user: User) -> tuple[_Hearing, _SignIn] | None:
        if not allowed(user, Action.SEE_QUEUE):
            return None
        hidden = hidden_from(user)
        sign_in = _SignIn(self.scope["session"].session_key, user.id, _standing_of(user, hidden))
        return _hearing_for(user, self.job_id, hidden), sign_in

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        await self.shut("A page has nothing to say.")

    async def changed(self, event: dict[str, Any]) -> None:
        if self._follower:
            self._follower.hear(event["jobs"])
