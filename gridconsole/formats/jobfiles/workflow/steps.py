"""From a workflow file's tables to its steps."""

import dataclasses
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import msgspec

from gridconsole.formats.jobfiles import detect
from gridconsole.formats.jobfiles.graph import RunBudget, check_size, in_order
from gridconsole.formats.jobfiles.overrides import read_with
from gridconsole.formats.jobfiles.reading import MAX_FILE_BYTES, JobFileError, Reading, Remark, Step, Surroundings
from gridconsole.formats.jobfiles.workflow.document import Document, Mistake
from gridconsole.formats.jobfiles.workflow.keys import KEYS, Fields, check_known, fields_of, with_defaults
from gridconsole.formats.jobfiles.workflow.waits import Linker
from gridconsole.formats.quantities import format_bytes
from gridconsole.formats.request_words import runs_of
from gridconsole.formats.text import one_line

MAX_NAME_LENGTH = 180  # Leaves room to number the parts of a step.
MAX_SPELT_OUT_BYTES = 4 * MAX_FILE_BYTES
MAX_LISTED_TASKS = 200_000
_MOST_WARNINGS = 100


def read(text: str, surroundings: Surroundings) -> Reading:
    document = Document(text)
    with document.blaming():
        name, tables = _outline(document.content)
    surroundings.allowance.check_graph(len(tables))
    with document.blaming("defaults"):
        defaults = fields_of(document.content.get("defaults", {}), surroundings)
    maker, parts = _JobMaker(surroundings, defaults), {}
    for step, table in tables.items():
        with document.blaming("steps", step):
            _check_name(step, table)
            parts[step] = maker.parts_of(step, fields_of(table, surroundings, ["after"]))
    linker = Linker(parts)
    for step, table in tables.items():
        with document.blaming("steps", step):
            linker.link(step, table.get("after", []))
    steps = in_order([part for each in parts.values() for part in each])
    return Reading(
        "workflow", steps, list(maker.warnings)[:_MOST_WARNINGS], name or PurePath(surroundings.file_name).stem[:200]
    )


def _outline(content: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    if misplaced := next((key for key in content if key in KEYS and key != "name"), None):
        raise Mistake(f"{misplaced} belongs under [defaults] or a step's [steps.NAME]", misplaced)
    check_known(content, ("name", "defaults", "steps"))
    name, tables = content.get("name", ""), content.get("steps")
    if not isinstance(name, str):
        raise Mistake("name must be text, in quotes", "name")
    if not tables or not isinstance(tables, dict):
        raise Mistake("a workflow file needs a table for each step, headed [steps.NAME]", "steps")
    check_size(len(tables))
    return name, tables


def _check_name(name: str, table: object) -> None:
    for inner, value in table.items() if isinstance(table, dict) else ():
        if inner not in KEYS and isinstance(value, dict) and value.keys() & {"command", "script", "file"}:
            raise Mistake(f'a name with a dot goes in quotes: [steps."{name[:200]}.{inner[:200]}"]', inner)
    if not 0 < len(name) <= MAX_NAME_LENGTH or one_line(name) != name:
        raise Mistake(f"a name is one line of 1 to {MAX_NAME_LENGTH} characters, with no space at its ends")


class _JobMaker:
    """Counts what the steps come to, since a short workflow file can repeat its defaults, or a long file, often."""

    def __init__(self, surroundings: Surroundings, defaults: Fields) -> None:
        self.warnings: dict[Remark, None] = {}
        self._surroundings, self._defaults = surroundings, defaults
        self._default_bytes, self._runs = len(msgspec.json.encode(defaults)), RunBudget()
        self._bytes = self._listed_tasks = self._steps = 0

    def parts_of(self, name: str, own: Fields) -> list[Step]:
        """One, unless it names an HTCondor file whose tasks ask for different resources."""
        self._count_bytes(self._default_bytes)
        fields = with_defaults(self._defaults, own)
        jobs = self._from_file(name, fields, own) if "file" in fields else [self._from_command(fields)]
        for job in jobs:
            self._runs.spend(runs_of(job))
        self._steps += len(jobs)
        self._surroundings.allowance.check_graph(self._steps)
        check_size(self._steps)
        others = [Step(f"{name} (part {number})", job, part_of=name) for number, job in enumerate(jobs[1:], 2)]
        return [Step(name, jobs[0]), *others]

    def _from_command(self, fields: Fields) -> Fields:
        if isinstance(fields.get("command"), str):  # The word after the line is its $0, before any `arguments`.
            fields["command"] = ["bash", "-c", fields["command"], *(["bash"] if fields.get("arguments") else [])]
        if "command" in fields:
            fields["command"] = [*fields["command"], *fields.pop("arguments", ())]
        elif "script" not in fields:
            raise Mistake("give it a command, a script or a file")
        elif remark := detect.unread_directive(fields["script"]):
            raise Mistake(f"{remark.text}. Save it as a file, and name that with `file`", "script")
        here = {"cwd": self._surroundings.folder, "cwd_fallback": True} if self._surroundings.folder else {}
        job = here | _with_folder(fields) | {"env": {**self._surroundings.env, **fields.get("env", {})}}
        if here and not job["cwd"] and (job.get("outputs") or job.get("keep_changed")):
            job.setdefault("results_to", here["cwd"])
        return {name: value for name, value in job.items() if value is not None}

    def _from_file(self, name: str, fields: Fields, own: Fields) -> list[Fields]:
        """The step's own keys override the file, and the defaults give only what the file does not."""
        path, arguments = fields.pop("file"), fields.pop("arguments", ())
        overrides = _with_folder({key: value for key, value in own.items() if key in fields})
        surroundings = dataclasses.replace(self._surroundings, file_name=path)
        try:
            data = self._data_of(path)
            if (kind := detect.format_of(detect.decoded(data))) in ("workflow", "dagman"):
                raise Mistake(f"{path} is {detect.TITLES[kind]}, and one graph cannot hold another", "file")
            reading = read_with(data, surroundings, overrides, arguments=arguments)
            if lacking := self._defaults_lacking(reading.steps[0].job, fields, own):
                reading = read_with(data, surroundings, with_defaults(lacking, overrides), arguments=arguments)
        except JobFileError as error:
            raise JobFileError(
                f"{error.remark.text} (step {name})", error.remark.line, error.remark.file or path
            ) from None
        self.warnings |= dict.fromkeys(each._replace(file=each.file or path) for each in reading.warnings)
        self._listed_tasks += sum(len(step.job.get("groups", ())) for step in reading.steps)
        if self._listed_tasks > MAX_LISTED_TASKS:
            raise Mistake(f"the steps' files may list at most {MAX_LISTED_TASKS:,} tasks that differ, in all", "file")
        return [step.job | {"name": own.get("name", name)} for step in reading.steps]

    def _data_of(self, path: str) -> bytes:
        try:
            data = self._surroundings.files.read(path)
        except OSError as error:
            raise Mistake(f"cannot read {path[:200]}: {error.strerror or error}", "file") from None
        self._count_bytes(len(data))
        return data

    def _count_bytes(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_SPELT_OUT_BYTES:
            most = format_bytes(MAX_SPELT_OUT_BYTES)
            raise Mistake(f"the defaults and the job files may come to at most {most}, counted for each step")

    def _defaults_lacking(self, job: Fields, fields: Fields, own: Fields) -> Fields:
        said = {name: value for name, value in job.items() if value}
        if job.get("cwd_fallback"):  # It runs where it was submitted for want of any other place.
            del said["cwd"]
        defaults = with_defaults(self._defaults, said)
        lacking = {name: value for name, value in defaults.items() if name in fields and name not in said | own}
        set_by_file = {name for name, _ in job.get("env", {}).items() - self._surroundings.env.items()}
        env = {name: value for name, value in self._defaults.get("env", {}).items() if name not in set_by_file}
        return _with_folder(lacking) | ({"env": env} if env else {})


def _with_folder(fields: Fields) -> Fields:
    """As for `grid submit`, a step that is sent files runs beside them, in scratch."""
    rest = {name: value for name, value in fields.items() if name != "scratch"}
    if fields.get("cwd"):
        return rest | {"cwd_fallback": False}
    in_scratch = fields.get("scratch", bool(fields.get("inputs") or fields.get("takes")))
    return rest | {"cwd": None, "cwd_fallback": False} if in_scratch else rest
