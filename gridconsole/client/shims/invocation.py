"""A shim's command line, and how it complains."""

import argparse
import re
from collections.abc import Iterable
from typing import Any, NoReturn

from gridconsole.client.commands.display import say

_PREFIXES = {"s": "{name}: error: ", "q": "{name}: ", "c": "ERROR: "}  # By the first letter of the command.
_CONDOR_VERSION = "$CondorVersion: 23.9.6 gridconsole $"  # The one imitated.


class Refusal(Exception):
    def __init__(self, text: str, code: int = 1) -> None:
        super().__init__(text)
        self.code = code


def complain(name: str, text: str) -> None:
    say(_PREFIXES[name[0]].format(name=name) + text, aside=True)


def warn(name: str, text: str) -> None:
    say(f"WARNING: {text}" if name.startswith("condor") else f"{name}: warning: {text}", aside=True)


def with_one_dash(arguments: Iterable[str]) -> list[str]:
    """HTCondor's commands take an option with two as well."""
    return [re.sub("^--(?=[a-z])", "-", word) for word in arguments]


class Parser(argparse.ArgumentParser):
    """-h is left free, since in Slurm it means no heading."""

    def __init__(self, name: str, version: str = "") -> None:
        super().__init__(name, description=f"{name}, for gridconsole.", add_help=False)
        self.add_argument("-help" if name.startswith("condor") else "--help", action="help")
        if name.startswith("condor"):
            self.add_argument("-version", action="version", version=_CONDOR_VERSION)
        elif version:
            self.add_argument("-V", "--version", action="version", version=version)

    def error(self, message: str) -> NoReturn:
        raise Refusal(message, 2 if self.prog.startswith("q") else 1)

    def flag(self, *names: str, **options: Any) -> None:
        self.add_argument(*names, action="store_true", **options)

    def list_of(self, *names: str, **options: Any) -> None:
        """It may be repeated, and each value may have several, with commas between."""
        self.add_argument(
            *names, action="extend", type=lambda text: filter(None, text.split(",")), default=[], **options
        )

    def read(self, arguments: Iterable[str]) -> argparse.Namespace:
        options, unknown = self.parse_known_intermixed_args(list(arguments))
        if unknown:
            self.error(f"{unknown[0]} is not supported by gridconsole's {self.prog}. See {self.prog} --help")
        return options
