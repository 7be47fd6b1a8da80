from collections.abc import Callable, Iterable
from datetime import UTC, datetime, tzinfo

from django import forms
from django.http import QueryDict
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.formats.jobfiles.detect import format_of
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.formats.resources import format_resources, parse_resources
from gridconsole.formats.variables import format_variables, parse_variables
from gridconsole.jobs import repeating, staging_form
from gridconsole.jobs.attribute_lines import format_attribute_lines, parse_attribute_lines
from gridconsole.jobs.models import Job
from gridconsole.jobs.queue_limits import in_words, is_for
from gridconsole.jobs.requests import JobRequest
from gridconsole.jobs.staging_form import StagingFields, code
from gridconsole.policy.booking_forms import as_local_time, in_zone
from gridconsole.policy.current import policy_of
from gridconsole.pools.forms import pool_field
from gridconsole.pools.models import Pool
from gridconsole.ui.forms import Values, number, text, tick
from gridconsole.ui.refusals import Refusal

_FOLDED = ("max_running", "retries", "priority", "cwd", "cwd_fallback", "env", "rerunnable")
_FOLDED_SPREAD = ("nodes", "same", "resources", "deadline", "pools", "disk_mb", "exclusive")
_FOLDED_MATCHING = ("gpu_model", "gpu_memory_mb", "gpus_optional", "requirements", "rank", "attributes", "os", "image")
_FOLDED_WAITING = ("indices", "after", "after_any", "start_after", "hold", "notify")
_PERIODIC = ("periodic_hold", "periodic_release", "periodic_remove")
_FOLDED_STAGING = StagingFields.base_fields.keys() - {*_FOLDED_WAITING, *_PERIODIC, "drop_unshown", "inputs", "outputs"}
_NEEDS_OWN_COMMAND = "each of its tasks has a command of its own, from its job file, so this one would never run"


class JobForm(StagingFields):
    """For a new job, or with `like`, for running one again or editing it."""

    shown_on = {"script": "command", "groups": "drop_unshown", "checkpoint": "checkpoint_files"}
    has_queues = False

    command = code(
        "Command or script",
        "Run by bash, unless its first line is a #! line. Each task finds its number in $GRID_TASK_INDEX. "
        "You can also paste or drop an HTCondor, Slurm or PBS file.",
        rows=7,
        placeholder='echo "Hello from $GRID_NODE"',
        autofocus=True,
    )
    name = text("Name", "Everyone can see it.")
    pool = pool_field()
    pools = text(
        "Pools", "In place of Pool: it runs in the first of these that has room.", placeholder="cluster, cloud"
    )
    project = forms.CharField(required=False, help_text="To use what is booked for it.", widget=forms.Select)
    queue = forms.CharField(
        required=False, help_text="Limits on tasks are for each user; on cores, for all nodes.", widget=forms.Select
    )
    nodes = number(
        "Nodes", "For each task, all at once. Cores, memory and GPUs are then for each node.", placeholder="1"
    )
    same = text("All with the same", "A node attribute, such as Rack.", placeholder="any nodes")
    resources = text("Counted resources", "For each task, such as matlab=2, ansys=1.", placeholder="none")
    deadline = as_local_time("Deadline", required=False)
    task_count = number("Tasks", "More than 1 is an array.", placeholder="1")
    cpus = number("Cores", "For each task.", placeholder="1")
    memory_mb = text("Memory", "Such as 512M or 4G.", placeholder="the cores' share")
    disk_mb = text("Scratch disk", "For each task, such as 20G.", placeholder="none set aside")
    exclusive = tick("Take each node whole")
    os = forms.CharField(
        label="Operating system",
        required=False,
        help_text="On Windows a script is a batch file, unless its first line is #!powershell.",
        widget=forms.Select(
            choices=[("", "Any but Windows"), ("linux", "Linux"), ("windows", "Windows"), ("any", "Any")]
        ),
    )
    image = text("Container image", "Such as python:3.12, or /images/tool.sif.", placeholder="none")
    gpus = number("GPUs", "For each task.", placeholder="none")
    gpu_model = text("GPU model", "Any part of its name, such as a100.", placeholder="any")
    gpu_memory_mb = text("GPU memory", "The least for each GPU, such as 24G.", placeholder="any")
    gpus_optional = tick("Take a GPU if one is free, and otherwise run on CPUs")
    requirements = code("Requirements", 'It runs only where this is true, such as OpSys == "LINUX".', rows=2)
    rank = code("Rank", "It prefers the node where this is highest, such as Memory.", rows=2)
    attributes = code("Attributes", "For the pool's policy to read. One on each line, such as +GPGPU = True.", rows=2)
    time_limit_s = text("Time limit", "90m, or 1-12:00:00.", placeholder="none")
    max_running = number("Most tasks at once", placeholder="no limit")
    retries = number("Retries", "Extra attempts after a failure.", placeholder="0")
    priority = number("Priority", "Among your jobs; higher is first.", placeholder="0")
    cwd = text("Working folder", placeholder="a scratch folder, deleted afterwards")
    cwd_fallback = tick("Use scratch on a node that cannot enter that folder")
    env = code("Environment", "NAME=VALUE, one on each line. Nothing is expanded.", rows=4)
    rerunnable = tick("Safe to run again if its node is lost")

    def __init__(
        self, data: QueryDict | None, owner: User, like: Job | None = None, pool: str = "", zone: tzinfo = UTC
    ) -> None:
        self._like, self._zone = like, zone
        self._asked = repeating.staged_request(like) if like else {}
        initial = _as_typed(like, self._asked, zone, owner) if like else {"pool": pool, "rerunnable": True}
        super().__init__(data, initial=initial)
        self.unshown = repeating.unshown_in_words(like) if like else []
        notify = self.fields["notify"].widget
        if (ends := initial.get("notify", "")) not in dict(notify.choices):
            notify.choices = [*notify.choices, (ends, f"When it is {str(ends).replace(' ', ' or ')}")]
        self.fields["start_after"].help_text = f"In {zone}."
        self.projects = list(owner.projects.values_list("name", flat=True))
        if like and like.project and like.project.name not in self.projects:
            self.projects.append(like.project.name)  # Or the form would drop it without a word.
        self.fields["project"].widget.choices = [("", "None"), *((name, name) for name in self.projects)]
        self.fields["deadline"].help_text = f"In {zone}. You are warned if it is at risk."
        self._owner = owner

    def offer_queues(self, pools: Iterable[Pool]) -> None:
        """Those that are open to the owner, and the one that the job is in."""
        by_pool = {pool.name: self._queues_of(pool) for pool in pools}
        offered = [choice for choices in by_pool.values() for choice in choices]
        groups = [(f"Pool {name}", choices) for name, choices in by_pool.items() if choices]
        own = self._like.queue if self._like else ""
        gone = [(own, f"{own} (takes no new jobs)")] if own and own not in dict(offered) else []
        self.has_queues = bool(offered or gone)
        if self.has_queues:
            self.fields["time_limit_s"].widget.attrs["placeholder"] = "the queue's"
        choices = [("", "The best that fits"), *gone, *(groups if len(by_pool) > 1 else offered)]
        self.fields["queue"].widget.choices = choices

    def _queues_of(self, pool: Pool) -> list[tuple[str, str]]:
        return [
            (queue.name, f"{queue.name}: {in_words(queue)}")
            for queue in policy_of(pool.id).queues
            if queue.open and any(is_for(queue, self._owner.username, each) for each in (None, *self.projects))
        ]

    def _uses_any(self, names: Iterable[str]) -> bool:
        return any(name in self.errors or self[name].value() for name in self.fields.keys() & names)

    @property
    def is_spread_unfolded(self) -> bool:
        return self._uses_any(_FOLDED_SPREAD)

    @property
    def is_staging_unfolded(self) -> bool:
        return self._uses_any(_FOLDED_STAGING)

    @property
    def is_waiting_unfolded(self) -> bool:
        return self._uses_any((*_FOLDED_WAITING, *_PERIODIC))

    @property
    def is_matching_unfolded(self) -> bool:
        return self._uses_any(_FOLDED_MATCHING)

    @property
    def is_unfolded(self) -> bool:
        return any(name in self.errors for name in _FOLDED)

    def request_fields(self) -> Values:
        """What is blank gets its default. What was not retyped keeps its exact value."""
        fields: Values = {}
        if self._like and "pool" in self.fields:
            fields = {"umask": self._like.umask} | (repeating.unshown_fields(self._like) if self._keeps_unshown else {})
        for name, value in self.cleaned_data.items():
            if name in ("inputs", "drop_unshown"):
                continue
            if name == "command":
                fields |= self._what_to_run(value)
            elif name == "deadline":
                fields[name] = self._deadline(value)
            elif name == "start_after":
                fields[name] = in_zone(name, value, self._zone) if value else None
            elif name in _READERS:
                fields[name] = self._read(name, value)
            elif name not in JobRequest.model_fields:
                fields[name] = value
            else:
                fields[name] = JobRequest.model_fields[name].get_default() if value in ("", None) else value
        if fields.get("pools"):
            fields["pool"] = None
        if fields.get("indices") and self.cleaned_data["task_count"] is None:
            del fields["task_count"]
        if "outputs" in fields:  # One that was already there keeps its name among the results.
            earlier = {each["path"]: each for each in self._asked.get("outputs", ())}
            fields["outputs"] = [earlier.get(path, path) for path in fields["outputs"]]
        return staging_form.with_checkpoint(fields)

    @property
    def _keeps_unshown(self) -> bool:
        return not self.cleaned_data.get("drop_unshown")

    def _read(self, name: str, typed: str) -> object:
        if self._like and name not in staging_form.READERS and self._is_untouched(name):
            return self._like.env_for(self._owner) if name == "env" else getattr(self._like, name)
        try:
            return _READERS[name](typed)
        except ValueError as error:
            raise Refusal({name: str(error)}) from None

    def _deadline(self, typed: str) -> datetime | None:
        # One that has passed is not shown. An edit leaves it, and running the job again drops it.
        is_edit = "pool" not in self.fields
        if self._like and self._is_untouched("deadline") and (typed or is_edit):
            return self._like.deadline
        return in_zone("deadline", typed, self._zone) if typed else None

    def _what_to_run(self, typed: str) -> Values:
        if self._like and self._is_untouched("command"):
            return {"command": self._like.command} if self._like.command else {"script": self._like.script}
        if self._like and self._keeps_unshown and repeating.has_own_commands(self._like):
            raise Refusal({"command": _NEEDS_OWN_COMMAND})
        return {"script": typed}

    @property
    def has_new_job_file(self) -> bool:
        """Whether what was typed as the command is a job file. One that a job already ran has been read."""
        typed = self.data.get("command", "")
        is_new = self._like is None or not self._like.staged.dialect
        is_retyped = typed.splitlines() != self.initial.get("command", "").splitlines()
        return is_new and is_retyped and format_of(typed.replace("\r\n", "\n")) != "script"

    def _is_untouched(self, name: str) -> bool:
        return bool(self.cleaned_data[name].splitlines() == self.initial[name].splitlines())


def _expression(typed: str) -> str:
    return typed.replace("\r\n", "\n")  # Or an error's column would count what the browser added.


_READERS: dict[str, Callable[[str], object]] = {
    "env": parse_variables,
    "resources": parse_resources,
    "pools": lambda typed: typed.replace(",", " ").split() or None,
    "attributes": parse_attribute_lines,
    "requirements": _expression,
    "rank": _expression,
    **staging_form.READERS,
}


def _as_typed(job: Job, asked: Values, zone: tzinfo, viewer: User) -> Values:
    to_come = job.deadline if job.deadline and job.deadline > timezone.now() else None
    return {name: getattr(job, name, None) for name in JobForm.base_fields.keys() - {"inputs"}} | {
        **staging_form.as_typed(job, asked, zone),
        **{name: " ".join(getattr(job, name).splitlines()) for name in _PERIODIC},
        "disk_mb": job.disk_mb and exact_size_mb(job.disk_mb),
        "command": job.as_typed,
        "pool": job.first_pool,
        "pools": ", ".join(job.pools or ()),
        "memory_mb": job.memory_mb and exact_size_mb(job.memory_mb),
        "project": job.project and job.project.name,
        "nodes": job.nodes if job.nodes > 1 else None,
        "resources": format_resources(job.resources),
        "deadline": f"{to_come.astimezone(zone):%Y-%m-%dT%H:%M}" if to_come else "",
        "gpus": job.gpus or None,
        "gpu_memory_mb": job.gpu_memory_mb and exact_size_mb(job.gpu_memory_mb),
        "attributes": format_attribute_lines(job.attributes),
        "time_limit_s": job.time_limit_s and exact_duration_s(job.time_limit_s),
        "env": format_variables(job.env_for(viewer)),
    }
