"""Reading a job file that was sent to the console, and submitting it."""

import functools
import io
import posixpath
from collections.abc import Mapping
from typing import Any

import msgspec

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.formats.jobfiles.overrides import read_with
from gridconsole.formats.jobfiles.reading import JobFileError, Reading, Remark, Surroundings
from gridconsole.formats.jobfiles.sources import inputs_of, is_program, is_workflow, sources_of, with_uploads
from gridconsole.formats.request_words import listed
from gridconsole.jobfiles.allowance import RequestAllowance, check_job_file
from gridconsole.jobfiles.dropped import DroppedFiles
from gridconsole.jobfiles.requests import JobFileRequest
from gridconsole.jobs import services as jobs
from gridconsole.jobs.models import Job
from gridconsole.jobs.requests import JobRequest
from gridconsole.storage.services import store
from gridconsole.ui.refusals import Refusal
from gridconsole.workflows import services as workflows
from gridconsole.workflows.models import Workflow
from gridconsole.workflows.requests import WorkflowRequest

_SCRIPTS = ("slurm", "pbs", "script")
_DEEPEST_FILE = 20


class JobFile:
    """Raises `JobFileError` if it cannot be read. `dropped` adds to the request's files, and need not be text."""

    def __init__(self, user: User, request: JobFileRequest, dropped: Mapping[str, bytes] | None = None) -> None:
        require(user, Action.SUBMIT)
        self._user = user
        sent = {name: text.encode() for name, text in request.files.items()} | dict(dropped or {})
        if any(posixpath.normpath(name) == "." for name in sent):
            raise Refusal({"files": "each must have a name"})
        if any(name.count("/") > _DEEPEST_FILE for name in sent):
            raise Refusal({"files": f"each may be at most {_DEEPEST_FILE} folders deep"})
        check_job_file(data := request.text.encode())
        allowance = RequestAllowance()
        self._files = DroppedFiles(sent, request.folder, allowance)
        around = Surroundings(
            self._files, request.file_name, request.folder, request.env, user.username, allowance=allowance
        )
        self.reading: Reading = read_with(
            data, around, request.overrides, arguments=request.arguments, as_format=request.format
        )
        for step in self.reading.steps if request.no_resources else ():
            step.job.pop("resources", None)
        if sent and self.reading.format in _SCRIPTS:
            self._send_beside_script(list(sent), request.folder)
        elif self.reading.format in ("htcondor", "dagman"):
            self._warn_of_unsent([name for name in sent if name != request.file_name])
        self._charge_for_submitting(allowance)

    def _charge_for_submitting(self, allowance: RequestAllowance) -> None:
        """Steps may share their variables and tasks their folders, but each is checked and stored in full."""
        steps = self.reading.steps
        allowance.check_graph(len(steps), sum(len(step.after) for step in steps))
        count_files = functools.cache(lambda source: len(self._files.beneath(source)))
        for job in (step.job for step in steps):
            files = sum(count_files(each["source"]) for each in inputs_of(job) if "source" in each)
            variables = len(job.get("env") or ())
            allowance.spend(operations=3 * files + variables, length=len(msgspec.json.encode(job)))

    def _warn_of_unsent(self, names: list[str]) -> None:
        sources = set(map(self._files.located, sources_of(self.reading.steps)))
        if unsent := [name for name in names if not self._files.is_used(name, sources)]:
            remark = f"these are not sent, since transfer_input_files does not name them: {listed(unsent)}"
            self.reading.warnings.append(Remark(remark))

    def _send_beside_script(self, names: list[str], folder: str) -> None:
        """A script does not declare its files, so it gets all that came with it."""
        if folder:
            remark = f"it runs in {folder}, so these are not sent: {listed(names)}. Give no folder to run beside them"
            self.reading.warnings.append(Remark(remark))
        else:
            job = self.reading.steps[0].job
            job["inputs"] = [*job.get("inputs", ()), *({"source": name, "path": name} for name in names)]

    @property
    def missing(self) -> list[str]:
        return [source for source in sources_of(self.reading.steps) if not self._files.kind_of(source)]

    def submit(self) -> Job | Workflow:
        if missing := self.missing:
            raise JobFileError(f"it sends files that were not given with it: {listed(missing)}")
        steps = with_uploads(self.reading.steps, self._stage)
        if is_workflow(self.reading):
            return workflows.submit(self._user, WorkflowRequest.checked(name=self.reading.name, steps=steps))
        return jobs.submit(self._user, JobRequest.checked(**steps[0]["job"]))

    def _stage(self, source: str, path: str) -> list[dict[str, Any]]:
        return [
            {
                "digest": store(self._user, io.BytesIO(data)).digest,
                "path": posixpath.join(path, name),
                "executable": is_program(data),
            }
            for name, data in self._files.beneath(source).items()
        ]
