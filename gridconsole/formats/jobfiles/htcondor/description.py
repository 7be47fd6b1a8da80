"""What a submit file says of one task, command by command."""

from collections.abc import Callable
from typing import TypeVar

from gridconsole import classad
from gridconsole.formats.jobfiles.htcondor import expressions, late
from gridconsole.formats.jobfiles.htcondor.commands import IGNORED, ONLY_ATTRIBUTES, REFUSED, SPELLINGS
from gridconsole.formats.jobfiles.htcondor.items import Queue
from gridconsole.formats.jobfiles.htcondor.macros import Macros, Setting
from gridconsole.formats.jobfiles.reading import JobFileError, Remark

T = TypeVar("T")


class Description:
    def __init__(self, macros: Macros, queue: Queue, warnings: dict[Remark, None]) -> None:
        self.macros, self.surroundings, self.queue, self._warnings = macros, macros.surroundings, queue, warnings
        self._given = macros.settings.keys() | queue.names if queue.names else macros.settings.keys()
        self._families: dict[str, list[str]] = {}
        self._keys: dict[str, str | None] = {}

    def _key(self, command: str) -> str | None:
        if command not in self._keys:
            self._keys[command] = next((key for key in SPELLINGS.get(command, (command,)) if key in self._given), None)
        return self._keys[command]

    def setting(self, command: str) -> Setting:
        """A variable of the queue statement can be a command too, as in `queue arguments from ...`."""
        key = self._key(command) or command
        found = None if key in self.queue.names else self.macros.settings.get(key)
        return found or Setting(key, "", self.queue.line)

    def keys_starting(self, prefix: str) -> list[str]:
        if prefix not in self._families:
            keys = dict.fromkeys((*self.macros.settings, *self.queue.names))
            self._families[prefix] = [key for key in keys if key.startswith(prefix)]
        return self._families[prefix]

    def has(self, command: str) -> bool:
        return self._key(command) is not None

    def get(self, command: str, parse: Callable[[str], T]) -> T | None:
        """None if it is absent or empty. The text given to `parse` may hold the marks of `late`."""
        if (key := self._key(command)) is None:
            return None
        try:
            text = (self.macros.value_of(key) or "").strip()
            self.macros.budget.spend(1, len(text))
            while self.macros.unset_variables:
                self.warn(command, f"$ENV({self.macros.unset_variables.pop()[:60]}) is not set, so it gives UNDEFINED")
            return parse(text) if text else None
        except ValueError as error:
            raise self.refusal(command, str(error)) from None

    def text(self, command: str) -> str:
        return self.get(command, str) or ""

    def expression(self, command: str, cost: int = 1) -> classad.Expression | None:
        """`cost` is how many times it will be evaluated."""

        def parse(text: str) -> classad.Expression:
            self.macros.budget.compile(text, cost)
            return expressions.parsed(text)

        return self.get(command, parse)

    def flag(self, command: str, *, default: bool = False) -> bool:
        value = self.get(command, expressions.boolean)
        return default if value is None else value

    def choice(self, command: str, *choices: str) -> str:
        def chosen(text: str) -> str:
            if (word := late.known_now(text).strip('"').lower()) not in choices:
                raise ValueError(f"must be {', '.join(choices[:-1])} or {choices[-1]}")
            return word

        return self.get(command, chosen) or ""

    def refusal(self, command: str, reason: str) -> JobFileError:
        setting = self.setting(command)
        return setting.line.refusal(f"{setting.name}: {reason}")

    def warn(self, command: str, text: str) -> None:
        setting = self.setting(command)
        self._warnings[setting.line.remark(f"{setting.name}: {text}")] = None

    def ignore(self, command: str, reason: str) -> None:
        setting = self.setting(command)
        self._warnings[setting.line.remark(f"{setting.name} is ignored: {reason}")] = None

    def screen(self) -> None:
        """Values are not expanded, so that what is ignored costs nothing for each task."""
        for key in sorted(REFUSED.keys() & self._given):
            if key in self.queue.names or self.macros.settings[key].value.lower() not in ("", "false", "no", "0"):
                raise self.refusal(key, REFUSED[key])
            self.macros.mark_used(key)
        for key in sorted(ONLY_ATTRIBUTES.keys() & self.macros.settings.keys()):
            self.warn(key, f"it is only an attribute here. {ONLY_ATTRIBUTES[key]}")
        for key in sorted(IGNORED.keys() & self.macros.settings.keys()):
            self.macros.mark_used(key)
            if self.macros.settings[key].value:
                self.ignore(key, IGNORED[key])
