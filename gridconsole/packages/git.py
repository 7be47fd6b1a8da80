"""Reading a git repository that nobody vouches for, with no shell, prompt, hook or configuration of this machine's."""

import base64
import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from gridconsole.formats.text import one_line
from gridconsole.packages.requests import SCHEMES

ASKING_S = 30
FETCHING_S = 600
_ERROR_BYTES = 8192
_INHERITED = {"PATH", "HOME", "SSH_AUTH_SOCK", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "GIT_SSL_CAINFO"}


class GitError(Exception):
    """Its text is safe to show."""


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

    def export(self, full_name: str, folder: str, target: IO[bytes]) -> str:
        """Writes the files as a tar archive, and returns their commit."""
        deadline = time.monotonic() + FETCHING_S
        with tempfile.TemporaryDirectory() as clone:
            self._text(clone, deadline, "init", "--bare", "--template=")
            Path(clone, "info").mkdir()
            Path(clone, "info/attributes").write_text("* -export-ignore -export-subst\n")  # The same as a checkout.
            fetch, source = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules"), ("--", self._url, full_name)
            try:
                self._text(clone, deadline, *fetch, "--depth=1", *source)
            except GitError as error:
                if "does not support shallow" not in str(error):
                    raise
                self._text(clone, deadline, *fetch, *source)
            commit = self._text(clone, deadline, "rev-parse", "--verify", "FETCH_HEAD^{commit}").strip()
            if folder and not self._text(clone, deadline, "--literal-pathspecs", "ls-tree", "-d", commit, "--", folder):
                raise GitError(f"Commit {commit[:10]} has no folder {folder}.")
            self._run(clone, deadline, target, "archive", "--format=tar", f"{commit}:{folder}")
        return commit

    def _text(self, folder: str, deadline: float, *arguments: str) -> str:
        with tempfile.TemporaryFile() as output:
            self._run(folder, deadline, output, *arguments)
            output.seek(0)
            return output.read(1024**2).decode(errors="replace")

    def _run(self, folder: str, deadline: float, output: IO[bytes], *arguments: str) -> None:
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
                process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                raise GitError(f"git {arguments[0]} took too long, and was stopped.") from None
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
