"""What may be asked of jobs, with the limits on it."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, ValidationInfo, field_validator

from gridconsole.classad import is_attribute_name
from gridconsole.formats import images, windows
from gridconsole.formats.quantities import format_bytes
from gridconsole.jobs import staging_requests as staged
from gridconsole.jobs.models import Job
from gridconsole.policy.booking_requests import Moment
from gridconsole.ui.inputs import DurationS, ExpressionText, JobAttributes, Line, Request, SizeMb, Text

MAX_TASKS = 10_000_000
MAX_CPUS = 4096
MAX_GPUS = 1024
MAX_NODES = 4096
MAX_RESOURCES = 100
MAX_POOLS = 20
MAX_TEXT_BYTES = 256 * 1024
MAX_ARGUMENT_BYTES = 128 * 1024 - 1  # Linux will not pass a longer argument or variable to a program.
MAX_BULK_IDS = 10_000
MAX_GROUPS = 100_000
_SUBMIT_FILE_PREFIX = re.compile(r"\A(\+|MY\.)", re.IGNORECASE)


def _check_sizes(texts: list[str], most_each: int = MAX_ARGUMENT_BYTES) -> None:
    sizes = [len(text.encode()) for text in texts]
    if sum(sizes) > MAX_TEXT_BYTES:
        raise ValueError(f"must be at most {format_bytes(MAX_TEXT_BYTES)}")
    if max(sizes, default=0) > most_each:
        raise ValueError(f"no one item may reach {format_bytes(most_each)}")


def _command(command: list[str]) -> list[str]:
    if not command or not command[0].strip():
        raise ValueError("must not be empty")
    _check_sizes(command)
    return command


def _arguments(arguments: list[str]) -> list[str]:
    _check_sizes(arguments)
    return arguments


def _script(script: str) -> str:
    # Browsers and Windows editors end lines with CRLF, which a shell would take as part of each command.
    script = script.removeprefix("\ufeff").replace("\r\n", "\n").lstrip("\n")
    if not script.strip():
        raise ValueError("must not be empty")
    _check_sizes([script], most_each=MAX_TEXT_BYTES)
    return script


def _environment(variables: dict[str, str]) -> dict[str, str]:
    for name in variables:
        if not name or "=" in name:
            raise ValueError(f"{name[:80]!r} is not a variable's name")
    _check_sizes([f"{name}={value}" for name, value in variables.items()])
    return variables


def _folder(path: str) -> str:
    if path and not (path.startswith("/") or windows.is_absolute(path)):
        raise ValueError("must be an absolute path")
    return path


def _without_prefixes(attributes: object) -> object:
    """HTCondor's submit files write an attribute as `+Name` or `MY.Name`."""
    if not isinstance(attributes, dict):
        return attributes
    plain = {}
    for typed, text in attributes.items():
        if (name := _SUBMIT_FILE_PREFIX.sub("", typed)) in plain:
            raise ValueError(f"{name[:80]} is given twice")
        plain[name] = text
    return plain


def _attribute_name(name: str) -> str:
    if name and not is_attribute_name(name):
        raise ValueError("must be the name of a node attribute, such as Rack")
    return name


def _counts(given: dict[str, int]) -> dict[str, int]:
    counts = {name.lower(): count for name, count in given.items()}
    if len(counts) < len(given):
        raise ValueError("a name is given twice, and letter case does not tell names apart")
    return {name: count for name, count in counts.items() if count}


Command = Annotated[list[Text], Field(max_length=20_000, fail_fast=True), AfterValidator(_command)]
Arguments = Annotated[list[Text], Field(max_length=20_000, fail_fast=True), AfterValidator(_arguments)]
Script = Annotated[Text, AfterValidator(_script)]
Environment = Annotated[dict[Text, Text], Field(max_length=5000), AfterValidator(_environment)]
Folder = Annotated[Text, Field(max_length=4096), AfterValidator(_folder)]
Attributes = Annotated[JobAttributes, BeforeValidator(_without_prefixes)]
Resources = Annotated[
    dict[Line, Annotated[StrictInt, Field(ge=0)]], Field(max_length=MAX_RESOURCES), AfterValidator(_counts)
]
System = Annotated[
    Literal["", "linux", "windows", "any"],
    BeforeValidator(lambda name: name.lower() if isinstance(name, str) else name),
]
Image = Annotated[Text, AfterValidator(lambda text: images.checked(text.strip()))]
PoolName = Annotated[Line, Field(min_length=1)]
GpuCount = Annotated[StrictInt, Field(ge=0, le=MAX_GPUS)]
TaskCount = Annotated[StrictInt, Field(ge=1, le=MAX_TASKS)]


class JobEdit(Request):
    """What can be changed after submission."""

    command: Command | None = Field(None, description="The program and its arguments, run without a shell.")
    script: Script | None = Field(None, description="In place of `command`. Run by its `#!` line, else by bash.")
    name: Line = ""
    queue: Line | None = Field(None, description="By default, the best one that fits, if the pool has queues.")
    nodes: Annotated[StrictInt, Field(ge=1, le=MAX_NODES)] = Field(
        1, description="For each task, all at once. Cores, memory and GPUs are for each node."
    )
    same: Annotated[Line, AfterValidator(_attribute_name)] = Field(
        "", description="A node attribute, such as Rack, that all of a task's nodes must agree in."
    )
    resources: Resources = Field(default_factory=dict, description="Counted ones, such as licences, for each task.")
    deadline: Moment | None = Field(None, description="When it should have finished. It warns, and never ends a job.")
    max_running: TaskCount | None = Field(None, description="The most tasks to run at once.")
    cpus: Annotated[StrictInt, Field(ge=1, le=MAX_CPUS)] = 1
    memory_mb: SizeMb | None = Field(None, description="By default, the same share of a node as `cpus` is.")
    disk_mb: SizeMb | None = Field(None, description="Scratch space, set aside for each task and enforced.")
    exclusive: StrictBool = Field(False, description="Take each node whole, with all its memory and GPUs.")
    os: System = Field("", description="By default any but Windows, unless the command or `requirements` implies it.")
    image: Image = Field("", description="A container image to run in, such as python:3.12 or /images/tool.sif.")
    gpus: GpuCount | None = Field(None, description="By default none, or 1 if another field describes a GPU.")
    gpu_model: Line = Field("", description="A part of the model's name, in any letter case.")
    gpu_memory_mb: SizeMb | None = Field(None, description="The least memory that each GPU must have.")
    gpus_optional: StrictBool = Field(False, description="Take free GPUs first, and otherwise run on CPUs alone.")
    requirements: ExpressionText = Field("", description="A ClassAd expression that a slot must make true.")
    rank: ExpressionText = Field("", description="A ClassAd expression. The slot that makes it highest is preferred.")
    attributes: Attributes = Field(default_factory=dict, description="Names to expression text, for policy to read.")
    project: Line | None = Field(None, description="One that the job's owner is a member of.")
    time_limit_s: DurationS | None = Field(None, description="For each attempt. By default, the queue's, or none.")
    retries: Annotated[StrictInt, Field(ge=0, le=100)] = Field(0, description="Extra attempts after a failure.")
    priority: Annotated[StrictInt, Field(ge=-1000, le=1000)] = Field(0, description="Among your own jobs.")
    cwd: Folder | None = Field(None, description="Where to run. By default, in the attempt's scratch folder.")
    cwd_fallback: StrictBool = Field(False, description="Run in scratch, rather than fail, if `cwd` is out of reach.")
    env: Environment = Field(default_factory=dict)


class Group(Request):
    """How the next `count` tasks differ from the job. `env`, `inputs` and `takes` add to it; the rest replace."""

    count: TaskCount = 1
    command: Command | None = None
    env: Environment | None = None
    cwd: Folder | None = None
    stdin: staged.Path | None = None
    stdout: staged.Path | None = None
    stderr: staged.Path | None = None
    inputs: staged.Inputs | None = None
    takes: staged.Takes | None = None
    outputs: staged.Outputs | None = None
    results_to: Folder | None = None


class JobRequest(JobEdit):
    pool: Line | None = Field(None, description="By default, the oldest pool.")
    pools: Annotated[list[PoolName], Field(min_length=1, max_length=MAX_POOLS)] | None = Field(
        None, description="In place of `pool`: it runs in one of these, the first with room, and in no other."
    )
    task_count: TaskCount = 1
    # One that hid files from their owner would also break the task's own scratch folder.
    umask: Annotated[StrictInt, Field(ge=0, le=0o077)] | None = Field(None, description="By default 18, or octal 022.")
    rerunnable: StrictBool = Field(True, description="If false, a task that may have started never starts again.")
    indices: staged.Indices | None = Field(None, description="In place of `task_count`, such as `1-10,20-50:5`.")
    groups: list[Group] = Field([], max_length=MAX_GROUPS, fail_fast=True, description="All the tasks, in order.")
    hold: StrictBool = Field(False, description="It starts out held.")
    notify: Annotated[list[staged.Notice], Field(max_length=3)] | None = Field(
        None, description="The ends that are worth a mail. By default, as you have set."
    )

    after: staged.Dependencies = Field([], description="Jobs to wait for. A bare id waits for that job to succeed.")
    after_any: StrictBool = Field(False, description="Any one of `after` is enough.")
    cancel_if_stranded: StrictBool = Field(False, description="Cancel tasks whose wait can never end.")
    start_after: Moment | None = None
    periodic_hold: ExpressionText = Field("", description="A ClassAd expression. A task that makes it true is held.")
    periodic_release: ExpressionText = Field("", description="A task so held goes on when this is true.")
    periodic_remove: ExpressionText = Field("", description="A task that makes it true is cancelled.")
    part_of: staged.JobId | None = Field(None, description="A job of yours, whose id this one's `%{job}` gives.")

    dialect: Literal["", "htcondor", "slurm", "pbs"] = Field("", description="Whose variables and tools it expects.")
    placeholders: StrictBool = Field(
        False,
        description="Fill in `%{task}` and the like in `command`, `arguments`, `env` and `cwd`, as in paths.",
    )
    arguments: Arguments = Field([], description="For `script`.")
    stdin: staged.Path = Field("", description="A file, from the working folder.")
    stdout: staged.Path = Field("", description="A file that also gets it, from `results_to` or the working folder.")
    stderr: staged.Path = Field("", description="If it is the same as `stdout`, the two are one stream.")
    append: StrictBool = Field(False, description="Add to those files. An attempt after the first always does.")
    inputs: staged.Inputs = []
    takes: staged.Takes = Field([], description="Files and folders that are looked for only as each task starts.")
    packages: list[staged.PackageName] = Field(
        [], max_length=staged.MAX_PACKAGES, description="Each `NAME`, for its newest version, or `NAME@VERSION`."
    )
    outputs: staged.Outputs = Field([], description="Files to keep. A bare path is enough.")
    keep_changed: StrictBool = Field(False, description="Also keep the files made or changed at the top of scratch.")
    keep_stdout: StrictBool = Field(False, description="Keep the file `stdout` too, if the node cannot write it there.")
    results_to: Folder = Field("", description="A folder that the node also copies kept files to, if it can.")
    checkpoint: staged.Checkpointing | None = None
    time_warning: staged.TimeWarning | None = Field(None, description="A signal shortly before the time limit.")

    workers: staged.Workers | None = Field(
        None, description="Its tasks answer `/calls`. `task_count` start at once, and more up to `max_running`."
    )
    terminal: staged.Terminal | None = Field(None, description="Its command waits for its caller, as `grid shell`'s.")
    tethered: StrictBool = Field(False, description="Cancel it once no caller has had its stream open for 10 s.")


JobAction = Literal["cancel", "hold", "release", "retry"]
NO_QUEUE = "(no queue)"  # No queue can be so named.


def after_since(until: datetime | None, info: ValidationInfo) -> datetime | None:
    if until and (since := info.data.get("since")) and until <= since:
        raise ValueError("must be after since")
    return until


class JobFilter(Request):
    mine: bool = False
    owner: Line = ""
    pool: Line = ""
    queue: Line = ""
    node: Line = Field("", description="Jobs that hold resources on this node.")
    state: Job.State | Literal["unfinished"] | None = None
    q: Line = Field("", description="An id, or part of a name, an owner or a command that you may see.")
    with_gpus: bool = Field(False, description="Jobs that ask for GPUs.")
    parts: bool = Field(False, description="Jobs that are `part_of` another.")
    was: Literal["waiting", "running", "started", "completed", "failed"] | None = Field(
        None, description="What a task of it did between `since` and `until`. `started` is of its first task."
    )
    since: Moment | None = Field(None, description="Without `was`: jobs that had not finished by then.")
    until: Moment | None = Field(None, description="Without `was`: jobs that were submitted before then.")

    _until_is_later = field_validator("until")(after_since)


class TaskChoice(Request):
    indices: staged.Indices


class BulkAction(Request):
    """Acts on the jobs that are in `ids` and match `filter`. At least one of the two is needed."""

    action: JobAction
    ids: Annotated[list[Annotated[StrictInt, Field(ge=0, le=2**62)]], Field(max_length=MAX_BULK_IDS)] | None = None
    filter: JobFilter | None = None
