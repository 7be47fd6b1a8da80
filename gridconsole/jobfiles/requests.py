"""What may be asked with a job file."""

from typing import Annotated, Any

from pydantic import Field, StrictBool, StrictInt

from gridconsole.formats.jobfiles.reading import Format
from gridconsole.jobs.requests import MAX_CPUS, Arguments, Environment, Folder, GpuCount
from gridconsole.jobs.staging_requests import InnerPath
from gridconsole.ui.inputs import DurationS, Line, Request, SizeMb, Text

MAX_FILES = 100


class Overrides(Request):
    """Each that is given replaces what the file says. An empty `project` or `queue` leaves the file's out."""

    name: Line | None = None
    pool: Line | None = None
    project: Line | None = None
    queue: Line | None = None
    cpus: Annotated[StrictInt, Field(ge=1, le=MAX_CPUS)] | None = None
    memory_mb: SizeMb | None = None
    gpus: GpuCount | None = None
    time_limit_s: DurationS | None = None
    hold: StrictBool | None = None


class JobFileRequest(Overrides):
    text: Text = Field(description="The job file.")
    file_name: Line = ""
    format: Format | None = Field(None, description="By default, it is told by the content.")
    folder: Folder = Field("", description="Where it would be submitted from. By default, tasks run in scratch.")
    files: dict[InnerPath, Text] = Field({}, max_length=MAX_FILES, description="Those that it names, by their paths.")
    arguments: Arguments = Field([], description="For a script, or `NAME=VALUE` for an HTCondor submit file.")
    env: Environment = Field({}, description="The variables that it would be submitted with.")
    no_resources: StrictBool = Field(False, description="Leave out the licences and the like that it asks for.")

    @property
    def overrides(self) -> dict[str, Any]:
        return self.model_dump(include=set(Overrides.model_fields), exclude_none=True)
