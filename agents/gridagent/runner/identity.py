"""Which Unix account a job runs as. Never root nor a system account, whatever the console says."""

import os
import sys
from dataclasses import dataclass

from gridagent.platforms import platform
from gridconsole.protocol import Account

if sys.platform != "win32":
    import pwd

_NOBODY_UIDS = (65534, 65535, 2**32 - 2)


class CannotStart(Exception):
    """The cause, in words for the job's owner."""


@dataclass(frozen=True)
class Identity:
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...] = ()
    home: str | None = None

    def assume(self) -> None:
        if os.geteuid() != 0:
            return
        os.setgroups(self.groups)
        os.setgid(self.gid)
        os.setuid(self.uid)


def own_identity() -> Identity:
    uid, gid = os.geteuid(), os.getegid()
    try:
        entry = pwd.getpwuid(uid)
    except KeyError:
        return Identity(f"uid {uid}", uid, gid)
    return Identity(entry.pw_name, uid, gid, home=entry.pw_dir)


def shared_account() -> str:
    """The one that every job runs as, unless each user gets their own."""
    if sys.platform == "win32":
        return platform.job_account()
    return "" if os.geteuid() == 0 else own_identity().name


def identity_for(account: Account, uid_range: tuple[int, int]) -> Identity:
    if os.geteuid() != 0:
        return own_identity()
    if account.unix_name:
        try:
            return mapped_identity(account.unix_name)
        except CannotStart:
            if account.unix_name_required:
                raise
    return _from_range(account, *uid_range)


def mapped_identity(name: str) -> Identity:
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        raise CannotStart(f"This node has no Unix account named {name!r}. Ask an admin to check the mapping.") from None
    if _is_system(entry.pw_uid) or entry.pw_gid == 0:
        raise CannotStart(f"{name!r} is a system account on this node, and jobs never run as one.")
    groups = tuple(gid for gid in os.getgrouplist(name, entry.pw_gid) if gid != 0)
    return Identity(name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir)


def _from_range(account: Account, first: int, last: int) -> Identity:
    uid = first + account.user_id
    if not first <= uid <= last or _is_system(uid):
        raise CannotStart(f"This node's uid range, {first}-{last}, has no uid for this user. Widen its --uid-range.")
    try:
        taken_by = pwd.getpwuid(uid).pw_name
    except KeyError:
        return Identity(account.user_name, uid, uid)
    raise CannotStart(f"uid {uid} belongs to {taken_by!r} on this node. Give its agent a --uid-range that is unused.")


def _is_system(uid: int) -> bool:
    return uid < platform.FIRST_PERSONAL_UID or uid in _NOBODY_UIDS
