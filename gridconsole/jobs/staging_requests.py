"""What may be asked about a job's files, its checkpoints, and what it waits for."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, StrictStr

from gridconsole.formats.indices import MAX_INDEX, format_indices, parse_indices
from gridconsole.jobs.models import Dependency
from gridconsole.protocol import SIGNALS
from gridconsole.storage.requests import Digest
from gridconsole.ui.inputs import DurationS, Request, Text

MAX_FILES = 1000
MAX_PACKAGES = 20
MAX_DEPENDENCIES = 10_000
MAX_GRACE_S = 3600


def _inside(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.startswith("/") or ".." in parts:
        raise ValueError("must stay inside the task's folder: no leading / and no ..")
    return "/".join(parts) or "."


def _signal(name: str) -> str:
    if (plain := name.upper().removeprefix("SIG")) not in SIGNALS:
        raise ValueError(f"must be one of {', '.join(SIGNALS)}")
    return plain


def _or_just(field: str, kind: type) -> BeforeValidator:
    return BeforeValidator(lambda value: {field: value} if isinstance(value, kind) else value)


Path = Annotated[Text, Field(max_length=4096)]
InnerPath = Annotated[Text, Field(min_length=1, max_length=4096), AfterValidator(_inside)]
Signal = Annotated[StrictStr, AfterValidator(_signal)]
JobId = Annotated[StrictInt, Field(ge=1, le=2**62)]
Indices = Annotated[
    StrictStr, Field(max_length=600_000), AfterValidator(lambda text: format_indices(parse_indices(text)))
]
PackageName = Annotated[Text, Field(max_length=201, pattern=re.compile(r"^[^@]+(@[^@]+)?$"))]
Notice = Literal["completed", "failed", "cancelled"]


class InputFile(Request):
    digest: Digest = Field(description="Of something that you have uploaded.")
    path: InnerPath = Field(description="Where it is put, in the task's scratch folder.")
    unpack: StrictBool = Field(False, description="It is a tar archive, and `path` is the folder for its contents.")
    executable: StrictBool = False


class Take(Request):
    source: Annotated[Text, Field(min_length=1, max_length=4096)] = Field(
        description="Where an earlier step of its workflow kept it, or where it is on the node."
    )
    path: InnerPath = Field(description="Where it is put, in the task's scratch folder.")
    executable: StrictBool = False


class OutputFile(Request):
    path: InnerPath = Field(description="A file, a folder or a pattern, in the task's working folder.")
    to: Path = Field("", description="Its name among the results, if that differs.")
    optional: StrictBool = Field(False, description="Otherwise a task that succeeds without making it fails.")


class Checkpointing(Request):
    files: Annotated[list[InnerPath], Field(min_length=1, max_length=MAX_FILES)]
    signal: Signal = Field("TERM", description="Sent before an eviction or a drain.")
    grace_s: Annotated[DurationS, Field(le=MAX_GRACE_S)] = Field(60, description="To write the files and exit.")
    exit_code: Annotated[StrictInt, Field(ge=1, le=255)] | None = Field(
        None, description="Exiting with it saves the files and starts the command again."
    )


class TimeWarning(Request):
    signal: Signal
    before_s: DurationS = Field(60, description="How long before the time limit.")
    to: Literal["command", "children"] = Field("command", description="The task's first process, or all the others.")


class Workers(Request):
    idle_s: DurationS = Field(60, description="A worker leaves after so long without a call.")


class Terminal(Request):
    idle_s: DurationS = Field(1800, description="It ends after so long with no input, output or work.")


class After(Request):
    job: JobId
    when: Dependency.Condition = Dependency.Condition.SUCCEEDED
    by_task: StrictBool = Field(False, description="Each task waits only for the one with its own index.")
    task: Annotated[StrictInt, Field(ge=0, le=MAX_INDEX)] | None = Field(None, description="Wait for this task alone.")


Inputs = Annotated[list[InputFile], Field(max_length=MAX_FILES)]
Takes = Annotated[list[Take], Field(max_length=MAX_FILES)]
Outputs = Annotated[list[Annotated[OutputFile, _or_just("path", str)]], Field(max_length=MAX_FILES)]
Dependencies = Annotated[list[Annotated[After, _or_just("job", int)]], Field(max_length=MAX_DEPENDENCIES)]
