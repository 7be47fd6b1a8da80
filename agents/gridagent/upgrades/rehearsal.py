"""What a new build does to show that it could take over, while the old one is still running."""

import contextlib
import importlib

import msgspec
from msgspec import Struct

from gridagent import journal
from gridagent.config import Config
from gridagent.console import Console
from gridagent.upgrades.build import own_build

FLAG = "--rehearse"
# Runners outlive an upgrade, and go on speaking as their own build did. Raise this if `journal` changes in a way that
# they, or the agent that adopts them, could not follow: then only nodes that hold no tasks are upgraded.
JOURNAL_VERSION = 1


class Rehearsed(Struct):
    build: str
    journal_version: int


def rehearse(config: Config) -> str:
    """By now it has imported the agent and accepted its options. It changes nothing."""
    importlib.import_module("gridagent.runner.callers.runner")
    Console(config)
    for path in config.state_dir.glob(f"claims/*/{journal.SETUP_FILE}"):
        with contextlib.suppress(FileNotFoundError):
            if setup := path.read_bytes():  # The running agent may have only just made it.
                journal.SETUPS.decode(setup)
    return msgspec.json.encode(Rehearsed(own_build(), JOURNAL_VERSION)).decode()
