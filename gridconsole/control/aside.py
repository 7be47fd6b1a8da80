"""Setting aside a row that makes the controller raise, so that the rest of its pool goes on."""

from gridconsole.accounts import audit
from gridconsole.classad import parse
from gridconsole.control.batch import Batch
from gridconsole.control.suspects import POLICY, Kind, Suspect
from gridconsole.formats.text import one_line
from gridconsole.jobs.models import Job
from gridconsole.jobs.overflow import CONSOLE
from gridconsole.policy.current import policy_in_force
from gridconsole.pools.models import Intent, Node, SetAside
from gridconsole.scheduler.policy import Policy

_BECAUSE = "it made the controller fail"
# All that the controller reads of a node, but for what it needs in order to keep the books of running tasks.
_OF_A_NODE = ("devices", "gpu_status", "checks", "scores", "labels", "busy_at", "moving_to_id")


def suspects_aside(pool_id: int) -> set[Suspect]:
    return {Suspect(Kind(each.kind), each.row_id) for each in SetAside.objects.filter(pool=pool_id)}


def put_aside(pool_id: int, culprit: Suspect, error: BaseException) -> None:
    """The error's text stays out of what every user may read, since it could quote the row."""
    job_id, subject = None, "its policy"
    match culprit.kind:
        case Kind.JOB:
            job_id, subject = culprit.row_id, f"job {culprit.row_id}"
            Job.objects.filter(id=job_id, state__in=[Job.State.QUEUED, Job.State.RUNNING]).update(state=Job.State.HELD)
            audit.record(CONSOLE, "held", "job", job_id, _BECAUSE)
        case Kind.NODE:
            node = Node.objects.filter(id=culprit.row_id)
            node.update(online=False, draining=True, drain_reason=f"Set aside, since {_BECAUSE}.")
            subject = f"node {(name := node.values_list('name', flat=True).first())}"
            audit.record(CONSOLE, "drained", "node", name, _BECAUSE)
        case Kind.INTENT:
            intent = Intent.objects.filter(id=culprit.row_id)
            action, job_id, details = intent.values_list("action", "job_id", "details").get()
            subject = f"a request to {action.replace('_', ' ')}" + (f" job {job_id}" if job_id else "")
            audit.record(CONSOLE, "dropped", "intent", culprit.row_id, one_line(f"{subject}, with {details}"))
            intent.delete()
    SetAside.objects.create(
        pool_id=pool_id, **culprit._asdict(), subject=subject, job_id=job_id, error=type(error).__name__
    )


class Aside:
    """What a controller does without. It keeps a blank of each job and node, so that their claims stay booked."""

    def __init__(self, pool_id: int) -> None:
        self._pool_id = pool_id
        suspects = suspects_aside(pool_id)
        self.jobs = {row_id for kind, row_id in suspects if kind == Kind.JOB}
        self.nodes = {row_id for kind, row_id in suspects if kind == Kind.NODE}
        self.has_policy = POLICY in suspects
        self.is_outdated = False  # Something has been put back, which only a new controller can read afresh.

    def policy(self, now: float) -> Policy:
        return Policy(start=parse("false")) if self.has_policy else policy_in_force(self._pool_id, now)

    def blank_node(self, row: Node, batch: Batch) -> None:
        if row.id in self.nodes:
            blank = Node()
            for name in _OF_A_NODE:
                setattr(row, name, getattr(blank, name))
            if not row.draining:
                self.put_back(Suspect(Kind.NODE, row.id), batch)

    def put_back(self, suspect: Suspect, batch: Batch) -> None:
        batch.writes.append(SetAside.objects.filter(pool=self._pool_id, **suspect._asdict()).delete)
        self.is_outdated = True
