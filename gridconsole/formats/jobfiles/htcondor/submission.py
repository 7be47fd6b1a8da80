"""One submit description, read into the steps that it means."""

import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from gridconsole import classad
from gridconsole.formats.jobfiles.batch import MAX_NAME_LENGTH, MAX_WARNINGS
from gridconsole.formats.jobfiles.htcondor import late
from gridconsole.formats.jobfiles.htcondor.budget import MAX_TASKS, Budget
from gridconsole.formats.jobfiles.htcondor.clusters import Clusters, Fields
from gridconsole.formats.jobfiles.htcondor.commands import SPELLINGS
from gridconsole.formats.jobfiles.htcondor.description import Description
from gridconsole.formats.jobfiles.htcondor.items import Queue
from gridconsole.formats.jobfiles.htcondor.lines import Line
from gridconsole.formats.jobfiles.htcondor.macros import Macros
from gridconsole.formats.jobfiles.htcondor.makers import Makers
from gridconsole.formats.jobfiles.htcondor.policy import read_policy
from gridconsole.formats.jobfiles.htcondor.program import carried_variables, own_variables
from gridconsole.formats.jobfiles.htcondor.quoting import unquoted
from gridconsole.formats.jobfiles.htcondor.resources import read_resources
from gridconsole.formats.jobfiles.htcondor.statements import Statements
from gridconsole.formats.jobfiles.htcondor.transfer import read_files
from gridconsole.formats.jobfiles.reading import JobFileError, Remark, Step, Surroundings
from gridconsole.formats.text import one_line

_OUTSIDE_A_TASK = {"process": "0", "procid": "0", "step": "0", "row": "0", "itemindex": "0"}


class Submission:
    def __init__(
        self,
        surroundings: Surroundings,
        budget: Budget,
        *,
        built_in: Mapping[str, str] | None = None,
        makers: Makers | None = None,
    ) -> None:
        self.macros = Macros(surroundings, budget, {**_built_in(surroundings), **(built_in or {})})
        self.warnings: dict[Remark, None] = {}
        self.name = ""
        self._makers = makers
        self._clusters = Clusters()
        self._queues: list[Queue] = []
        self._executable: str | None = None
        self._task_count = 0

    def read(self, lines: Iterable[Line], appended: Sequence[Line] = ()) -> None:
        """`appended` are settings that come just before each queue statement."""
        statements = Statements(self.macros, self.macros.surroundings.files, self.warnings, appended)
        for queue in statements.queues(lines):
            try:
                self._add(queue)
            except JobFileError:
                raise
            except ValueError as error:
                raise queue.line.refusal(f"queue: {error}") from None
            self._queues.append(queue._replace(rows=[]))
            self.macros.enter_task({})

    def steps(self, name: str, file: str = "") -> list[Step]:
        if not self._queues:
            raise JobFileError("it has no queue statement, so it would submit nothing. End it with `queue`", file=file)
        if not self._task_count:
            raise self._queues[-1].line.refusal("queue: it has no items, so nothing would be submitted")
        return self._clusters.steps(name)

    def unused(self) -> dict[Line, str]:
        """The names of the settings that no task read, by their lines."""
        return {each.line: each.name for each in self.macros.settings.values() if not each.is_used}

    def _add(self, queue: Queue) -> None:
        self._task_count += queue.each * len(queue.rows)
        if self._task_count > MAX_TASKS:
            raise ValueError(f"a file may queue at most {MAX_TASKS:,} tasks")
        if not queue.each or not queue.rows:
            self.warnings[queue.line.remark("this queue statement has no items, so it adds no task")] = None
            return
        if queue.reads_files and self._makers and self._makers.has_parents:
            self.warnings[queue.line.remark("queue: its items are read now, and not once its parents have run")] = None
        self.macros.budget.list_tasks(len(queue.rows))
        self.macros.budget.spend(len(self.macros.settings) // 10)
        task = Description(self.macros, queue, self.warnings)
        if (executable := task.setting("executable").value) != self._executable:
            self._clusters.begin()
            self._executable = executable
        task.screen()
        readers = (_carried, _asked, functools.partial(read_files, makers=self._makers))
        sections = [_OncePerStatement(task, reader) for reader in readers]
        for position, row in queue.rows:
            variables = {"row": str(position), "itemindex": str(position), **queue.variables(row)}
            self._add_row(task, variables, *sections)
        if self._clusters.is_split and task.setting("max_materialize").value:
            task.warn(
                "max_materialize", "tasks that differ in what they ask for become several jobs, each with this limit"
            )

    def _add_row(self, task: Description, variables: Mapping[str, str], *sections: "_OncePerStatement") -> None:
        count, first = task.queue.each, self._clusters.next_index
        try:
            step = "0" if count == 1 else None if first else late.PROCESS
            self._add_tasks(task, count, {**_indexed(late.PROCESS), "step": step, **variables}, *sections)
        except late.DiffersByTask:
            self.macros.budget.list_tasks(count - 1)
            for offset in range(count):
                self._add_tasks(task, 1, {**_indexed(str(first + offset)), "step": str(offset), **variables}, *sections)

    def _add_tasks(
        self, task: Description, count: int, variables: Mapping[str, str | None], *sections: "_OncePerStatement"
    ) -> None:
        self.macros.enter_task(variables)
        carried, asked, files = (section.fields() for section in sections)
        self.name = self.name or asked["name"]
        self._clusters.add(count, carried | asked, files | {"env": files.get("env", {}) | own_variables(task)})
        self.macros.budget.allowance.check_graph(self._clusters.part_count)


class _OncePerStatement:
    """Some of a task's fields, which are read again for the next task only if they used a variable of this one."""

    def __init__(self, task: Description, read: Callable[[Description], Fields]) -> None:
        self._task, self._read = task, read
        self._for_all: Fields | None = None

    def fields(self) -> Fields:
        if self._for_all is not None:
            return self._for_all
        self._task.macros.has_read_task = False
        fields = self._read(self._task)
        if not self._task.macros.has_read_task:
            self._for_all = fields
        return fields


def _indexed(index: str) -> dict[str, str]:
    return {"process": index, "procid": index, "jobid": f"{late.CLUSTER}.{index}"}


def _carried(task: Description) -> Fields:
    return {"env": carried_variables(task)}


def _asked(task: Description) -> Fields:
    return {"dialect": "htcondor", "placeholders": True, "name": _name(task)} | read_policy(task) | read_resources(task)


def _name(task: Description) -> str:
    name = unquoted(task.text("batch_name"))
    if "\0" in name:
        task.warn("batch_name", "$(Cluster) and $(Process) are left out, since a job is named before it has them")
        name = late.without_marks(name).strip(" ._-+")
    return one_line(name)[:MAX_NAME_LENGTH]


def _built_in(surroundings: Surroundings) -> dict[str, str]:
    now = time.localtime()
    return {
        **_OUTSIDE_A_TASK,
        "cluster": late.CLUSTER,
        "clusterid": late.CLUSTER,
        "dollar": "$",
        "submit_file": surroundings.file_name,
        "submit_time": str(int(time.mktime(now))),
        "year": str(now.tm_year),
        "month": f"{now.tm_mon:02}",
        "day": f"{now.tm_mday:02}",
        "arch": "X86_64",
        "opsys": "LINUX",
        "islinux": "true",
        "iswindows": "false",
    }


def about_unused(names: Mapping[Line, str]) -> Iterator[Remark]:
    for position, (line, name) in enumerate(names.items()):
        near = position < MAX_WARNINGS and name.lower() not in SPELLINGS and classad.nearest(name, SPELLINGS)
        advice = f". Did you mean {near}?" if near else ""
        yield line.remark(f"{name[:80]} is ignored: no task uses it, as a command or as a macro{advice}")


def in_order(warnings: Iterable[Remark]) -> list[Remark]:
    ordered = sorted(dict.fromkeys(warnings), key=lambda each: (each.file, each.line or 0))
    if (more := len(ordered) - MAX_WARNINGS) > 0:
        ordered[MAX_WARNINGS:] = [ordered[MAX_WARNINGS]._replace(text=f"{more:,} more warnings from here on")]
    return ordered
