"""A job's arguments, environment and user, in HTCondor's notation: words between spaces, quoted with '."""

import re
from collections.abc import Iterable
from typing import Any

from gridconsole.classad.functions.arguments import Function, Refusal, require, require_defined
from gridconsole.classad.scope import Scope
from gridconsole.classad.values import UNDEFINED

_WORD = re.compile(r"(?:'[^']*'|[^\s'])++", re.ASCII)
_QUOTED = re.compile(r"'((?:[^']|'')*+)'")
_NEEDS_QUOTES = re.compile(r"[\s']+", re.ASCII)


def _words(scope: Scope, text: Any) -> tuple[str, ...]:
    require(str, text)
    scope.evaluation.spend(2 * len(text))
    if text.count("'") % 2:
        raise Refusal
    return tuple(_QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word) for word in _WORD.findall(text))


def _line(scope: Scope, words: Iterable[Any]) -> str:
    written = []
    for word in words:
        require(str, word)
        scope.evaluation.spend(4 + 2 * len(word))
        written.append(_NEEDS_QUOTES.sub(lambda run: "'" + run[0].replace("'", "''") + "'", word) or "''")
    return " ".join(written)


def _list_to_args(scope: Scope, words: Any) -> str:
    require(tuple, words)
    return _line(scope, words)


def _environment(scope: Scope, settings: list[str]) -> str:
    scope.evaluation.spend(2 * len(settings))
    if any(setting.find("=") < 1 for setting in settings):
        raise Refusal
    latest = {setting.partition("=")[0]: setting for setting in settings}
    return _line(scope, (latest[name] for name in sorted(latest)))


def _env_v1_to_v2(scope: Scope, text: Any) -> str:
    require_defined(text)
    require(str, text)
    scope.evaluation.spend(text.count(";"))
    return _environment(scope, [setting.lstrip() for setting in text.split(";") if setting.strip()])


def _merge_environment(scope: Scope, *texts: Any) -> str:
    return _environment(scope, [setting for text in texts if text is not UNDEFINED for setting in _words(scope, text)])


def _user_map(scope: Scope, map_name: Any, user: Any, preferred: Any = UNDEFINED, default: Any = UNDEFINED) -> Any:
    """There are no map files, so no user is in one."""
    return default


FUNCTIONS: dict[str, Function] = {
    "argsToList": _words,
    "listToArgs": _list_to_args,
    "envV1ToV2": _env_v1_to_v2,
    "mergeEnvironment": _merge_environment,
    "userHome": lambda scope, user, default=UNDEFINED: default if type(default) is str else UNDEFINED,
    "userMap": _user_map,
}
