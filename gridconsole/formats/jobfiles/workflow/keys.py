"""The keys of a step's table, and the fields of a request that they become."""

import posixpath
import textwrap
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from difflib import get_close_matches
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from gridconsole.formats.indices import MAX_INDEX, format_indices, parse_indices
from gridconsole.formats.jobfiles.reading import Surroundings
from gridconsole.formats.jobfiles.workflow.document import Mistake
from gridconsole.formats.quantities import parse_duration_s, parse_size_mb

Fields = dict[str, Any]
Count = Annotated[int, Meta(ge=0, le=MAX_INDEX)]
Positive = Annotated[int, Meta(ge=1, le=MAX_INDEX)]
Path = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"\A[^\x00]*\Z")]
Word = str | int | float


class _Table(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _Input(_Table):
    source: Path
    path: Path | None = None
    unpack: bool = False
    executable: bool = False


class _Take(_Table):
    source: Path
    path: Path | None = None
    executable: bool = False


class _Output(_Table):
    path: Path
    to: str = ""
    optional: bool = False


class _Checkpoint(_Table):
    files: list[Path]
    signal: str | None = None
    grace_s: Positive | str | None = msgspec.field(default=None, name="grace")
    exit_code: Positive | None = None


class Key(NamedTuple):
    kind: Any
    expected: str  # To follow "must be".
    field: str = ""  # Of the request, if it has another name there. The file may use either.
    convert: Callable[[Any], Any] = lambda value: value


def _size(value: int | str) -> int:
    return parse_size_mb(str(value))


def _duration(value: int | str) -> int:
    return parse_duration_s(str(value))


def _script(text: str) -> str:
    """A `#!` line counts only at the very start, and TOML keeps the indentation of a block of text."""
    return textwrap.dedent(text).lstrip() if text.lstrip().startswith("#!") and not text.startswith("#!") else text


def _words(values: list[Word]) -> list[str]:
    return list(map(str, values))


def _texts(values: Mapping[str, Word | bool]) -> dict[str, str]:
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in values.items()}


def _moment(moment: datetime) -> str:
    return moment.isoformat()


def _inputs(given: list[str | _Input | _Take]) -> list[Fields]:
    def with_path(item: Fields) -> Fields:
        source = posixpath.normpath(item["source"])
        is_inside = not posixpath.isabs(source) and ".." not in source.split("/")
        return {"path": source if is_inside else posixpath.basename(source)} | item

    return [with_path({"source": each} if isinstance(each, str) else msgspec.to_builtins(each)) for each in given]


def _outputs(given: list[str | _Output]) -> list[Fields]:
    return [{"path": each} if isinstance(each, str) else msgspec.to_builtins(each) for each in given]


def _checkpoint(given: _Checkpoint) -> Fields:
    fields: Fields = msgspec.to_builtins(given)
    grace = fields.pop("grace", None)
    return fields if grace is None else fields | {"grace_s": _duration(grace)}


_TEXT = Key(str, "text, in quotes")
_FLAG = Key(bool, "true or false")
_SIZE = Key(Positive | str, 'a size, such as "4G"', convert=_size)
_MOMENT = Key(Annotated[datetime, Meta(tz=True)], "a time with its zone, such as 2030-01-31T14:00:00Z", "", _moment)
_TEXTS = Key(dict[str, Word | bool], 'a table, such as { NAME = "value" }', convert=_texts)
_NAMES = Key(list[str], 'a list of names, such as ["a", "b"]')

KEYS: dict[str, Key] = {
    "command": Key(
        Annotated[str, Meta(pattern=r"\S")] | Annotated[list[Word], Meta(min_length=1)],
        'a line for the shell, or a list such as ["python", "train.py"]',
        convert=lambda value: value if isinstance(value, str) else _words(value),
    ),
    "script": Key(
        Annotated[str, Meta(pattern=r"\S")], "a script's text. To name a script's file, use `file`", convert=_script
    ),
    "file": Key(Path, "a job file's path"),
    "arguments": Key(list[Word], 'a list, such as ["--fast", "3"]', convert=_words),
    "tasks": Key(Positive, "a whole number from 1", "task_count"),
    "array": Key(str, 'indices, such as "1-100"', "indices", lambda text: format_indices(parse_indices(text))),
    "memory": _SIZE._replace(field="memory_mb"),
    "disk": _SIZE._replace(field="disk_mb"),
    "gpu_memory": _SIZE._replace(field="gpu_memory_mb"),
    "time": Key(Positive | str, 'a duration, such as "90m"', convert=_duration, field="time_limit_s"),
    "keep": Key(list[Path | _Output], "a list of paths, or of { path, to, optional }", "outputs", _outputs),
    "inputs": Key(list[Path | _Input], "a list of paths, or of { source, path, unpack, executable }", "", _inputs),
    "takes": Key(list[Path | _Take], "a list of paths, or of { source, path, executable }", "", _inputs),
    "checkpoint": Key(_Checkpoint, "a table: { files, signal, grace, exit_code }", convert=_checkpoint),
    "resources": Key(dict[str, Count], "a table, such as { matlab = 2 }"),
    "notify": Key(list[Literal["completed", "failed", "cancelled"]], 'a list of "completed", "failed", "cancelled"'),
    "priority": Key(Annotated[int, Meta(ge=-MAX_INDEX, le=MAX_INDEX)], "a whole number"),
    **dict.fromkeys(("cpus", "nodes", "max_running"), Key(Positive, "a whole number from 1")),
    **dict.fromkeys(("gpus", "retries"), Key(Count, "a whole number from 0")),
    **dict.fromkeys(("env", "attributes"), _TEXTS),
    **dict.fromkeys(("packages", "pools"), _NAMES),
    **dict.fromkeys(("deadline", "start_after"), _MOMENT),
    **dict.fromkeys(("name", "pool", "queue", "project", "same", "gpu_model", "requirements", "rank"), _TEXT),
    **dict.fromkeys(("cwd", "stdin", "stdout", "stderr", "results_to", "os", "image"), _TEXT),
    **dict.fromkeys(("periodic_hold", "periodic_release", "periodic_remove"), _TEXT),
    **dict.fromkeys(("scratch", "exclusive", "gpus_optional", "rerunnable", "hold", "placeholders", "append"), _FLAG),
    **dict.fromkeys(("keep_changed", "after_any", "cancel_if_stranded"), _FLAG),
}
_SPELLINGS = {key.field: key for key in KEYS.values() if key.field} | KEYS
_SPELLINGS["time_limit_s"] = KEYS["time"]._replace(convert=lambda it: it if isinstance(it, int) else _duration(it))
_ELSEWHERE = dict.fromkeys(("needs", "depends", "depends_on", "requires", "parents"), "after")
_ELSEWHERE |= {"run": "command", "cmd": "command", "mem": "memory", "walltime": "time", "threads": "cpus"}
_RIVALS = (("command", "script", "file"), ("task_count", "indices"), ("pool", "pools"), ("cwd", "scratch"))


def check_known(table: Mapping[str, Any], known: Collection[str]) -> None:
    for name in table:
        if name not in known:
            meant = [_ELSEWHERE[name]] if _ELSEWHERE.get(name) in known else get_close_matches(name[:80], known, n=1)
            raise Mistake(f"{name[:80]!r} is not a key here" + "".join(f". Did you mean {it}?" for it in meant), name)


def fields_of(table: object, surroundings: Surroundings, also_known: Collection[str] = ()) -> Fields:
    if not isinstance(table, dict):
        raise Mistake("must be a table, with lines such as command = ... under it")
    check_known(table, _SPELLINGS.keys() | also_known)
    fields: Fields = {}
    spelt: dict[str, str] = {}
    for name in (each for each in table if each in _SPELLINGS):
        key = _SPELLINGS[name]
        field = key.field or name
        rivals = next((group for group in _RIVALS if field in group), (field,))
        if rival := next((spelt[each] for each in rivals if each in spelt), None):
            raise Mistake(f"give {rival} or {name}, not both", name)
        fields[field], spelt[field] = _converted(name, key, table[name]), name
    _check_inputs(fields.get("inputs", ()), surroundings)
    return _with_whole_folders(fields, surroundings.folder)


def _converted(name: str, key: Key, value: object) -> Any:
    try:
        return key.convert(msgspec.convert(value, key.kind))
    except msgspec.ValidationError:
        is_quoted = isinstance(value, str) and key.expected.startswith(("a whole number", "true or false"))
        raise Mistake(f"{name} must be {key.expected}" + ", without quotes" * is_quoted, name) from None
    except ValueError as error:
        raise Mistake(f"{name}: {error}", name) from None


def _check_inputs(inputs: list[Fields], surroundings: Surroundings) -> None:
    for each in inputs:
        if not surroundings.files.kind_of(each["source"]):
            raise Mistake(
                f"inputs: there is no file or folder {each['source'][:200]!r} to send. If a step makes it, use takes",
                "inputs",
            )


def _with_whole_folders(fields: Fields, folder: str) -> Fields:
    for each in fields.get("takes", ()):
        each["source"] = posixpath.normpath(posixpath.join(folder, each["source"]))
    for name in ("cwd", "results_to"):
        if fields.get(name):
            if not posixpath.isabs(whole := posixpath.join(folder, fields[name])):
                raise Mistake(f"{name} must be an absolute path, since no folder was given to start from", name)
            fields[name] = posixpath.normpath(whole)
    return fields


def with_defaults(defaults: Fields, own: Fields) -> Fields:
    """A table such as `env` adds to the default one. Anything else replaces it."""
    displaced = {name for group in _RIVALS if own.keys() & group for name in group}
    tables = {name: defaults[name] | own[name] for name in own.keys() & defaults & {"env", "attributes", "resources"}}
    return {name: value for name, value in defaults.items() if name not in displaced} | own | tables
