"""Who may do what in the agent's folders."""

import contextlib
from pathlib import Path
from typing import Any

import pywintypes
import win32file
import win32security as security

from gridagent.platforms.windows import accounts
from gridagent.platforms.windows.errors import as_os_errors
from gridconsole.formats.confined import is_link

READ, CHANGE = "0x1200a9", "0x1301bf"
_TRUSTED_INSTALLER = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"
_ALTERING = 0x500D0046  # To write, append, delete it or a child, or change its owner or its list.
_FOR_CHILDREN_ONLY = 0x8


def here_only(sid: str, rights: str) -> str:
    return f"(A;;{rights};;;{sid})"


def throughout(sid: str, rights: str) -> str:
    return f"(A;OICI;{rights};;;{sid})"


def _trusted() -> list[str]:
    return list(dict.fromkeys([accounts.SYSTEM, accounts.ADMINISTRATORS, accounts.own_sid()]))


def make_folder(folder: Path, *others: str) -> None:
    """Closed to all but the agent, administrators and `others`. Raises `PermissionError` if someone else made it."""
    wanted = accounts.descriptor("D:P" + "".join([*(throughout(sid, "FA") for sid in _trusted()), *others]))
    attributes = pywintypes.SECURITY_ATTRIBUTES()
    attributes.SECURITY_DESCRIPTOR = wanted
    with contextlib.suppress(FileExistsError), as_os_errors():
        win32file.CreateDirectoryW(str(folder), attributes)
        return
    with as_os_errors():
        found = _read(folder)
        if is_link(folder.lstat()) or not folder.is_dir() or _owner(found) not in _trusted():
            raise PermissionError(f"{folder} belongs to someone else")
        if _entries(found) != _entries(wanted):  # Setting it goes through everything beneath.
            what = security.DACL_SECURITY_INFORMATION | security.PROTECTED_DACL_SECURITY_INFORMATION
            signed, same = (what + 2**31) % 2**32 - 2**31, None
            dacl = wanted.GetSecurityDescriptorDacl()
            security.SetNamedSecurityInfo(str(folder), security.SE_FILE_OBJECT, signed, same, same, dacl, same)


def can_others_change(path: Path) -> bool:
    with as_os_errors():
        found, trusted = _read(path), {*_trusted(), _TRUSTED_INSTALLER}
    if _owner(found) not in trusted or found.GetSecurityDescriptorDacl() is None:
        return True
    return any(
        sid not in trusted and mask & _ALTERING and not flags & _FOR_CHILDREN_ONLY
        for flags, mask, sid in _entries(found)
    )


def _read(path: Path) -> Any:
    wanted = security.OWNER_SECURITY_INFORMATION | security.DACL_SECURITY_INFORMATION
    return security.GetNamedSecurityInfo(str(path), security.SE_FILE_OBJECT, wanted)


def _owner(found: Any) -> str:
    return security.ConvertSidToStringSid(found.GetSecurityDescriptorOwner())


def _entries(found: Any) -> set[tuple[int, int, str]]:
    """The flags, rights and account of each entry that allows something."""
    dacl = found.GetSecurityDescriptorDacl()
    entries = [dacl.GetAce(index) for index in range(dacl.GetAceCount() if dacl else 0)]
    allowing = [each for each in entries if each[0][0] == security.ACCESS_ALLOWED_ACE_TYPE]
    return {(head[1], mask, security.ConvertSidToStringSid(sid)) for head, mask, sid in allowing}
