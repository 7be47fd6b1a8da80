"""The account that jobs run as. Never SYSTEM nor a service's, and never with an administrator's rights."""

import contextlib
import functools
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pywintypes
import win32api
import win32net
import win32netcon
import win32profile
import win32security as security

from gridagent.platforms.windows.errors import as_os_errors

LOCAL_NAME = "gridjob"
SYSTEM, ADMINISTRATORS, USERS = "S-1-5-18", "S-1-5-32-544", "S-1-5-32-545"
_FILE = "account"
_SERVICE_ACCOUNTS = (SYSTEM, "S-1-5-19", "S-1-5-20")
_POWERFUL_GROUPS = (ADMINISTRATORS, "S-1-5-32-547", "S-1-5-32-551")  # With Power Users and Backup Operators.
_MEDIUM_INTEGRITY, _INTEGRITY_GROUP = "S-1-16-8192", 0x20
_NO_PROFILE_DIALOGS = 1
_COMMENT = "Runs gridconsole's jobs"
_RIGHTS = ("SeBatchLogonRight",)
_KEPT_FROM_SCREENS = ("SeDenyInteractiveLogonRight", "SeDenyRemoteInteractiveLogonRight")


class Login(msgspec.Struct):
    name: str  # With its domain, if it is not a local one.
    password: str

    def save(self, state_dir: Path) -> None:
        (state_dir / _FILE).write_bytes(msgspec.json.encode(self))

    def log_on(self) -> Any:
        domain, _, name = self.name.rpartition("\\")
        kind, provider = security.LOGON32_LOGON_BATCH, security.LOGON32_PROVIDER_DEFAULT
        try:
            return security.LogonUser(name, domain or (None if "@" in name else "."), self.password, kind, provider)
        except pywintypes.error as error:
            raise OSError(0, f"Jobs' account, {self.name}, cannot log on: {error.strerror.rstrip('.')}") from None


def saved_login(state_dir: Path) -> Login | None:
    try:
        return msgspec.json.decode((state_dir / _FILE).read_bytes(), type=Login)
    except FileNotFoundError:
        return None


def _own_token() -> Any:
    return security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_ALL_ACCESS)


def _sid_of(token: Any) -> str:
    return security.ConvertSidToStringSid(security.GetTokenInformation(token, security.TokenUser)[0])


@functools.cache
def own_sid() -> str:
    return _sid_of(_own_token())


class JobAccount:
    """The one that the installer saved, or else the agent's own without its powers."""

    def __init__(self, state_dir: Path) -> None:
        login = saved_login(state_dir)
        with as_os_errors():
            self._whole = login.log_on() if login else _own_token()
            self.sid = _sid_of(self._whole)
            if self.sid in _SERVICE_ACCOUNTS:
                raise PermissionError("Jobs never run as SYSTEM or as a service. Use `grid-agent service install`")
            self.is_own = login is None
            self.name: str = login.name if login else win32api.GetUserName()
            self.token = _restricted(self._whole, self.sid)

    @contextlib.contextmanager
    def profile(self) -> Iterator[dict[str, str]]:
        """Its registry, and its variables. Many programs fail without them, but not all, so it is only tried."""
        loaded = None
        if not self.is_own:
            with contextlib.suppress(pywintypes.error):
                wanted: Any = {"UserName": self.name.rpartition("\\")[2], "Flags": _NO_PROFILE_DIALOGS}
                loaded = win32profile.LoadUserProfile(self._whole, wanted)
        try:
            yield dict(win32profile.CreateEnvironmentBlock(self._whole, False))
        finally:
            if loaded:
                with contextlib.suppress(pywintypes.error):
                    win32profile.UnloadUserProfile(self._whole, loaded)

    @contextlib.contextmanager
    def impersonated(self) -> Iterator[None]:
        """This thread has only the account's rights meanwhile."""
        with as_os_errors():
            security.ImpersonateLoggedOnUser(self.token)
        try:
            yield
        finally:
            security.RevertToSelf()

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """Within `impersonated`, for what is the agent's own."""
        security.RevertToSelf()
        try:
            yield
        finally:
            security.ImpersonateLoggedOnUser(self.token)


def _restricted(whole: Any, sid: str) -> Any:
    denied: Any = [(security.ConvertStringSidToSid(each), 0) for each in _POWERFUL_GROUPS]
    nothing: Any = None
    token = security.CreateRestrictedToken(whole, security.DISABLE_MAX_PRIVILEGE, denied, nothing, nothing)
    # An administrator's objects belong to the group, so without it a task could not open its own pipes and children.
    allowed = descriptor(f"D:(A;;GA;;;{sid})(A;;GA;;;SY)(A;;GA;;;BA)")
    security.SetTokenInformation(token, security.TokenDefaultDacl, allowed.GetSecurityDescriptorDacl())
    medium = security.ConvertStringSidToSid(_MEDIUM_INTEGRITY), _INTEGRITY_GROUP
    security.SetTokenInformation(token, security.TokenIntegrityLevel, medium)
    return token


def descriptor(sddl: str) -> Any:
    return security.ConvertStringSecurityDescriptorToSecurityDescriptor(sddl, security.SDDL_REVISION_1)


_chosen: list[JobAccount] = []


def choose(state_dir: Path) -> JobAccount:
    """Once, as an agent or a runner starts."""
    _chosen[:] = [JobAccount(state_dir)]
    return chosen()


def chosen() -> JobAccount:
    return _chosen[0]


def make_local() -> Login:
    """Or gives the one from an earlier installation a new password."""
    login = Login(LOCAL_NAME, f"{secrets.token_urlsafe(32)}aA1!")  # The ending meets any rule of complexity.
    flags = win32netcon.UF_SCRIPT | win32netcon.UF_DONT_EXPIRE_PASSWD | win32netcon.UF_PASSWD_CANT_CHANGE
    here: Any = None
    with as_os_errors():
        if (comment := _local_comment()) is None:
            user = {"name": login.name, "password": login.password, "comment": _COMMENT, "flags": flags}
            win32net.NetUserAdd(here, 1, user | {"priv": win32netcon.USER_PRIV_USER})
        elif comment == _COMMENT:
            win32net.NetUserSetInfo(here, login.name, 1003, {"password": login.password})
        else:
            raise OSError(f"This machine already has an account named {LOCAL_NAME}. Name one with --account.")
        users = security.LookupAccountSid(here, security.ConvertStringSidToSid(USERS))[0]  # Its name is translated.
        members: Any = [{"sid": _sid_named(login.name)}]
        with contextlib.suppress(pywintypes.error):  # It may be a member already.
            win32net.NetLocalGroupAddMembers(here, users, 0, members)
        grant(login.name, _KEPT_FROM_SCREENS)
    return login


def remove_local() -> None:
    here: Any = None
    with as_os_errors():
        if _local_comment() == _COMMENT:
            with contextlib.suppress(pywintypes.error):  # It has none until its first job.
                win32profile.DeleteProfile(security.ConvertSidToStringSid(_sid_named(LOCAL_NAME)))
            win32net.NetUserDel(here, LOCAL_NAME)


def _local_comment() -> str | None:
    here: Any = None
    try:
        return str(win32net.NetUserGetInfo(here, LOCAL_NAME, 1)["comment"])
    except pywintypes.error:
        return None


def _sid_named(name: str) -> Any:
    return security.LookupAccountName(None, name.removeprefix(".\\"))[0]


def grant(name: str, rights: tuple[str, ...] = _RIGHTS) -> None:
    here: Any = None
    with as_os_errors():
        policy = security.LsaOpenPolicy(here, security.POLICY_CREATE_ACCOUNT | security.POLICY_LOOKUP_NAMES)
        security.LsaAddAccountRights(policy, _sid_named(name), rights)
