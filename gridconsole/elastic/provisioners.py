"""The ways to start and stop nodes: pairs of commands from the configuration file, and jobs in bridged pools."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt

from gridconsole import configfile
from gridconsole.accounts.mapping import account_of
from gridconsole.accounts.models import User
from gridconsole.pools.models import Pool
from gridconsole.pools.visibility import hidden_names
from gridconsole.ui.inputs import DurationS, Line, Name, Request, Text, matching

DEFAULT_COME_UP_S = 600
_OF_A_POOL = "pool."


def _as_list(value: object) -> object:
    if isinstance(value, str):
        raise ValueError('must be a list of arguments, such as ["/usr/local/bin/power", "on", "{node}"]')
    return value


def _names_a_program(arguments: list[str]) -> list[str]:
    if not arguments or not arguments[0]:
        raise ValueError("must start with a program")
    return arguments


Command = Annotated[list[Text], BeforeValidator(_as_list), AfterValidator(_names_a_program)]
VariableName = Annotated[Text, matching(r"[A-Za-z_][A-Za-z0-9_]*", "the name of a variable")]


class Provisioner(Request):
    start: Command
    stop: Command
    time_limit: DurationS = 300
    come_up_within: DurationS = DEFAULT_COME_UP_S
    at_once: StrictInt = Field(16, ge=1, le=256)
    env: dict[VariableName, Text] = {}
    inherit: list[Text] = []  # Patterns for the names of the console's own variables that its commands get.


class Pilots(Request):
    """Each node is a job in a bridged pool."""

    pool: Name
    queue: Line | None = None
    project: Line | None = None
    job_time_limit: DurationS | None = None
    agent: Text = ""  # The path of a `grid-agent` on that pool's nodes. Without one, each job installs its own.
    env: dict[VariableName, Text] = {}
    time_limit: DurationS = 300
    come_up_within: DurationS = 86_400  # A job may wait long in that pool's queue.
    at_once: StrictInt = Field(4, ge=1, le=256)


def configured() -> configfile.Section[Provisioner]:
    return configfile.section("provisioners", Provisioner)


def offered(viewer: User | None = None) -> configfile.Section[Provisioner | Pilots]:
    """Each bridged pool offers one, even if the file does not mention it."""
    bridged = Pool.bridged().values_list("name", flat=True)
    commands, pilots = configured(), configfile.section("pilots", Pilots)
    entries = {f"{_OF_A_POOL}{name}": Pilots(pool=name) for name in bridged} | pilots.entries | commands.entries
    if names := hidden_names(viewer):
        entries = {
            name: each for name, each in entries.items() if not (isinstance(each, Pilots) and each.pool in names)
        }
    return configfile.Section(entries, list(dict.fromkeys([*commands.problems, *pilots.problems])))


def named(name: str) -> Provisioner | Pilots | None:
    found = configured().entries.get(name) or configfile.section("pilots", Pilots).entries.get(name)
    return found or (offered().entries.get(name) if name.startswith(_OF_A_POOL) else None)


def is_personal(name: str) -> bool:
    """Whether each of its nodes runs as the user that it is started for."""
    return isinstance(named(name), Pilots)


def can_serve(name: str, user: User) -> bool:
    """A personal one submits a job as that user, who needs an account, and must see the pool."""
    if not isinstance(provisioner := named(name), Pilots):
        return True
    return bool(account_of(user)) and provisioner.pool not in hidden_names(user)


def come_up_s(name: str) -> int:
    provisioner = named(name)
    return provisioner.come_up_within if provisioner else DEFAULT_COME_UP_S
