"""The site's own check scripts."""

import asyncio
import errno
import os
import stat
import sys
from collections.abc import Callable
from pathlib import Path

from gridagent import children
from gridagent.children import Child, describe_exit
from gridagent.duties import together
from gridagent.platforms import host
from gridconsole.formats.text import valid_unicode
from gridconsole.protocol import MAX_CHECKS, MAX_TEXT_LENGTH, Check

DEFAULT_FOLDER = host.CHECKS_FOLDER
_FOLDER_CHECK = "check folder"
_NAME_LENGTH = 100
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_INHERITED = ("PATH", "HOME", "LANG", "TZ", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
_LEFTOVER_ENDINGS = ("~", ".bak", ".disabled", ".dpkg-dist", ".dpkg-new", ".dpkg-old", ".rpmnew", ".rpmsave")
_MOST_LINKS = 40


class Checks:
    def __init__(
        self, folder: Path, every_s: float, time_limit_s: float, node_name: str, on_change: Callable[[], None]
    ) -> None:
        self._folder = folder
        self._every_s = every_s
        self._time_limit_s = time_limit_s
        self._on_change = on_change
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._environment = {"PATH": _PATH, **inherited, "GRID_NODE": node_name}
        self._results = {_FOLDER_CHECK: _check(_FOLDER_CHECK, False, f"{folder} has not been read yet.")}
        self._children: dict[str, Child] = {}
        self.has_run = asyncio.Event()

    def results(self) -> list[Check]:
        return [self._results[name] for name in sorted(self._results)]

    async def run(self) -> None:
        while True:
            await self.run_once()
            await asyncio.sleep(self._every_s)

    async def run_once(self) -> None:
        names, trouble = await asyncio.to_thread(_list_scripts, self._folder)
        self._children = {name: child for name, child in self._children.items() if child.is_alive}
        for name in self._results.keys() - {*names, *([_FOLDER_CHECK] if trouble else [])}:
            del self._results[name]
            self._on_change()
        if trouble:
            self._record(_FOLDER_CHECK, False, trouble)
        if not self.has_run.is_set():  # A script that is added later does not stop a working node before it has run.
            for name in names:
                self._record(name, False, "It has not finished its first run.")
        await together(*map(self._run_script, names))
        self.has_run.set()

    def _record(self, name: str, passed: bool, text: str) -> None:
        before, self._results[name] = self._results.get(name), _check(name, passed, text)
        if before is None or before.passed != passed or not self.has_run.is_set():
            self._on_change()

    async def _run_script(self, name: str) -> None:
        if name in self._children:
            return  # It timed out and could not be killed, and another would get stuck beside it.
        script = self._folder / name
        try:
            if refusal := await asyncio.to_thread(_refusal, script):
                self._record(name, False, refusal)
                return
            child = self._children[name] = await children.start([str(script)], self._environment)
        except OSError as error:
            self._record(name, False, f"It could not be started: {_why_not_started(error)}.")
            return
        code = await child.finish(self._time_limit_s)
        said = next(iter(child.lines), "")
        if code is None:
            self._record(name, False, f"It did not finish within {self._time_limit_s:g} s. {said}".strip())
        else:
            self._record(name, code == 0, said or (f"It {describe_exit(code)}." if code else ""))


def _check(name: str, passed: bool, text: str) -> Check:
    return Check(valid_unicode(name)[:_NAME_LENGTH], passed, valid_unicode(text)[:MAX_TEXT_LENGTH])


def _why_not_started(error: OSError) -> str:
    if error.errno == errno.ENOEXEC:
        return "it is not a program for this machine, nor a script that starts with #!"
    if error.errno == errno.ENOENT:
        return "it, or the interpreter on its first line, is missing"
    return error.strerror or str(error)


def _list_scripts(folder: Path) -> tuple[list[str], str]:
    """Their names, and anything that is wrong with the folder."""
    if folder == DEFAULT_FOLDER and not os.path.isdir(folder):
        return [], ""
    try:
        if refusal := _refusal(folder):
            return [], refusal
        names = sorted(each.name for each in folder.iterdir() if _is_script(each))
    except OSError as error:
        return [], f"Cannot read {folder}: {error.strerror}."
    if len(names) > MAX_CHECKS:
        return names[: MAX_CHECKS - 1], f"{folder} holds {len(names)} scripts, and at most {MAX_CHECKS} are allowed."
    return names, ""


def _is_script(path: Path) -> bool:
    if path.name.startswith(".") or path.name.endswith(_LEFTOVER_ENDINGS):
        return False
    if not os.path.exists(path):
        return True  # A broken link is a check that has gone missing, which should not pass in silence.
    if sys.platform == "win32":
        return path.is_file() and path.suffix.lower() in host.PROGRAM_ENDINGS
    return path.is_file() and bool(path.stat().st_mode & 0o111)


def _refusal(path: Path) -> str:
    """Whoever can change a script that root runs, or swap it for another, is root."""
    if sys.platform == "win32":
        return host.why_not_to_run(path)
    if os.geteuid() == 0 and (weak := _changeable_by_others(path, is_last=True, links_left=_MOST_LINKS)):
        return f"Not run, because the agent is root and an account other than root can change {weak}."
    return ""


def _changeable_by_others(path: Path, *, is_last: bool, links_left: int) -> Path | None:
    """The first such thing on the way to `path`, following links."""
    if not links_left:
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    for step in [*reversed(path.parents), path]:
        status, ends_here = step.lstat(), is_last and step is path
        if status.st_uid != 0:
            return step
        if stat.S_ISLNK(status.st_mode):
            target = step.parent / step.readlink()
            if weak := _changeable_by_others(target, is_last=ends_here, links_left=links_left - 1):
                return weak
        # In a sticky folder such as /tmp, others can add names but cannot replace root's.
        elif status.st_mode & 0o022 and (ends_here or not status.st_mode & stat.S_ISVTX):
            return step
    return None
