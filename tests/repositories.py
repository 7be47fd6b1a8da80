"""Git repositories on this machine, for a console to watch."""

import os
import subprocess

_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_AUTHOR = ("-c", "user.name=Tester", "-c", "user.email=tester@example.org")


class Repository:
    def __init__(self, program, folder):
        self._program, self.folder, self.url = program, folder, str(folder)
        folder.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *words, text=None):
        command = [self._program, *_AUTHOR, *words]
        ran = subprocess.run(
            command, cwd=self.folder, env=_SETTINGS, input=text, capture_output=True, text=True, check=True
        )
        return ran.stdout.strip()

    def commit(self, files):
        """Returns the label that the commit's version will have."""
        for name, text in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")[:10]
