"""Reading a git repository that nobody vouches for, with no shell, prompt, hook or configuration of this machine's."""

import base64
import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from gridconsole.formats.archives import LIMITS, Limits
from gridconsole.formats.quantities import format_bytes
from gridconsole.formats.text import one_line
from gridconsole.packages.requests import SCHEMES

ASKING_S = 30
FETCHING_S = 600
_WATCHING_S = 0.25
_ERROR_BYTES = 8192
_MAX_TEXT_BYTES = 1024**2
_MAX_LISTING_BYTES = 256 * 1024**2
_COPIES = 4  # On the disk at once: the clone, its archive, the files unpacked, and those packed again.
_INHERITED = {"PATH", "HOME", "SSH_AUTH_SOCK", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "GIT_SSL_CAINFO"}


class GitError(Exception):
    """Its text is safe to show."""


class _TooMuchOutput(GitError):
    pass


def _size_of(folder: str) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # Git renames what it has finished.
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


def split_credentials(url: str) -> tuple[str, str]:
    """Over HTTP even a bare user name may be a token. Over SSH it is not secret, and is needed."""
    if not url.startswith(("http://", "https://")):
        return url, ""
    credentials, _, host = (parts := urlsplit(url)).netloc.rpartition("@")
    return parts._replace(netloc=host).geturl(), credentials


class Remote:
    def __init__(self, url: str, credentials: str = "") -> None:
        self._url, self._secrets = url, [unquote(each) for each in credentials.split(":", 1)[-1:] if each]
        options = {"core.hooksPath": os.devnull, "credential.helper": "", "gc.auto": "0", "maintenance.auto": "false"}
        options["fetch.unpackLimit"] = "1"  # One pack is quick to measure.
        if credentials:
            # In the environment, where `ps` does not show them, and for this server only.
            user, _, password = credentials.partition(":")
            self._secrets.append(basic := base64.b64encode(unquote_to_bytes(f"{user}:{password}")).decode())
            options |= {"http.extraHeader": f"Authorization: Basic {basic}", "http.followRedirects": "false"}
        self._env = {name: value for name, value in os.environ.items() if name.upper() in _INHERITED} | {
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOW_PROTOCOL": ":".join(SCHEMES),
            "GIT_TERMINAL_PROMPT": "0",
            "SSH_ASKPASS_REQUIRE": "never",
            "LC_ALL": "C",
            "GIT_CONFIG_COUNT": str(len(options)),
        }
        for number, (key, value) in enumerate(options.items()):
            self._env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}

    def look_up(self, ref: str) -> tuple[str, str]:
        """The full name of a branch or tag, and the object that it names now."""
        names = [ref] if ref.startswith("refs/") else [f"refs/heads/{ref}", f"refs/tags/{ref}"] if ref else ["HEAD"]
        listing = self._text("/", time.monotonic() + ASKING_S, "ls-remote", "--", self._url, *names)
        found = {name: value for value, _, name in (line.partition("\t") for line in listing.splitlines())}
        for name in names:
            if name in found:
                return name, found[name]
        raise GitError(f"It has no branch or tag named {ref}." if ref else "It has no commit on its default branch.")

    def export(self, full_name: str, folder: str, target: IO[bytes], limits: Limits = LIMITS) -> str:
        """Writes the files as a tar archive, and returns their commit."""
        deadline = time.monotonic() + FETCHING_S
        with tempfile.TemporaryDirectory() as clone:
            room = shutil.disk_usage(clone).free // _COPIES
            self._text(clone, deadline, "init", "--bare", "--template=")
            Path(clone, "info").mkdir()
            Path(clone, "info/attributes").write_text("* -export-ignore -export-subst\n")  # The same as a checkout.
            self._fetch(clone, deadline, full_name, room)
            commit = self._text(clone, deadline, "rev-parse", "--verify", "FETCH_HEAD^{commit}").strip()
            if folder and not self._text(clone, deadline, "--literal-pathspecs", "ls-tree", "-d", commit, "--", folder):
                raise GitError(f"Commit {commit[:10]} has no folder {folder}.")
            tree, limits = f"{commit}:{folder}", limits._replace(size=min(limits.size, room))
            self._measure(clone, deadline, tree, limits)
            self._run(clone, deadline, target, "archive", "--format=tar", tree, most_output=room)
        return commit

    def _fetch(self, clone: str, deadline: float, full_name: str, room: int) -> None:
        def check() -> None:
            if _size_of(clone) > room:
                raise GitError(f"It is larger than the {format_bytes(room)} that the worker's disk can spare.")

        fetch, source = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules"), ("--", self._url, full_name)
        with tempfile.TemporaryFile() as output:
            try:
                self._run(clone, deadline, output, *fetch, "--depth=1", *source, check=check)
            except GitError as error:
                if "does not support shallow" not in str(error):
                    raise
                self._run(clone, deadline, output, *fetch, *source, check=check)

    def _measure(self, clone: str, deadline: float, tree: str, limits: Limits) -> None:
        """Before any is written out, since a few kilobytes of repository can name the same files without end."""
        too_many = GitError(f"It has more than {limits.members:,} files, which is the most for a package.")
        with tempfile.TemporaryFile() as listing:
            try:
                self._run(clone, deadline, listing, "ls-tree", "-r", "-t", "-l", tree, most_output=_MAX_LISTING_BYTES)
            except _TooMuchOutput:
                raise too_many from None
            listing.seek(0)
            total = 0
            for count, line in enumerate(listing, start=1):
                if count > limits.members:
                    raise too_many
                total += int(size) if (size := line.split()[3]).isdigit() else 0
        if total > limits.size:
            raise GitError(
                f"Its files take {format_bytes(total)}, and its owner's quota and the worker's disk allow "
                f"{format_bytes(limits.size)}."
            )

    def _text(self, folder: str, deadline: float, *arguments: str) -> str:
        with tempfile.TemporaryFile() as output:
            self._run(folder, deadline, output, *arguments)
            output.seek(0)
            return output.read().decode(errors="replace")

    def _run(
        self,
        folder: str,
        deadline: float,
        output: IO[bytes],
        *arguments: str,
        most_output: int = _MAX_TEXT_BYTES,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """`check` is called as it runs, and stops it by raising."""
        with tempfile.TemporaryFile() as errors:
            try:
                # In a session of its own, it has no terminal to ask on, and can be ended with all that it started.
                process = subprocess.Popen(
                    ["git", *arguments],
                    cwd=folder,
                    env=self._env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
            except FileNotFoundError:
                raise GitError("git is not installed on the machine that runs the console's worker.") from None
            try:
                while process.returncode is None:
                    if time.monotonic() > deadline:
                        raise GitError(f"git {arguments[0]} took too long, and was stopped.")
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(_WATCHING_S)
                    if sum(os.fstat(each.fileno()).st_size for each in (output, errors)) > most_output:
                        raise _TooMuchOutput(f"git {arguments[0]} wrote more than {format_bytes(most_output)}.")
                    check()
            finally:
                if process.returncode is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            if process.returncode:
                errors.seek(0)
                raise GitError(self._explained(errors.read(_ERROR_BYTES).decode(errors="replace")))

    def _explained(self, said: str) -> str:
        if "terminal prompts disabled" in said:
            return "The server refused the password." if self._secrets else "The server wants a user and a password."
        if "dubious ownership" in said:  # Git's own advice is to change configuration that is not read here.
            return "It belongs to another account than the console's. Watch it over ssh or https instead."
        said = said.partition("fatal: Could not read from remote repository")[0] or said  # The cause comes first.
        for secret in self._secrets:
            said = said.replace(secret, "…")
        return one_line(said.replace("fatal: ", ""))[:500] or "git failed, and did not say why."
