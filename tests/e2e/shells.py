"""`grid` in a real terminal, typed at as a person would."""

import contextlib
import os
import re
import select
import subprocess
import termios
import time

from tests.rig import PATIENCE_S


class Typist(contextlib.ExitStack):
    def __init__(self, console, *arguments, env=None, size=(24, 80)):
        super().__init__()
        self.keyboard, self.line = os.openpty()
        for end in (self.keyboard, self.line):
            self.callback(os.close, end)
        termios.tcsetwinsize(self.keyboard, size)
        self.settings, self.screen = termios.tcgetattr(self.line), ""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", console.bin / "grid", *map(str, arguments)],
            env={**console.env, "TERM": "xterm-256color", "SHELL": "/bin/sh", "PS1": "prompt> ", **(env or {})},
            cwd="/",
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.line),
        )
        self.callback(self.process.wait)
        self.callback(self.process.kill)

    def type(self, text):
        os.write(self.keyboard, text.encode())

    def see(self, pattern):
        """Reads up to its next match, and returns that."""
        give_up_at = time.monotonic() + PATIENCE_S
        while not (found := re.search(pattern, self.screen)):
            is_ready = select.select([self.keyboard], [], [], max(0, give_up_at - time.monotonic()))[0]
            assert is_ready, f"{pattern!r} is not in {self.screen!r}"
            self.screen += os.read(self.keyboard, 65536).decode(errors="replace")
        self.screen = self.screen[found.end() :]
        return found

    def ask(self, command):
        """What the command prints."""
        self.type(f'echo "<""<$({command})>"">"\r')
        return self.see(r"(?s)<<(.*?)>>")[1]

    def exit_code(self):
        code = self.process.wait(PATIENCE_S)
        assert termios.tcgetattr(self.line) == self.settings
        return code
