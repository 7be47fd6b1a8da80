"""Passing results from a workflow's steps to later ones, whose nodes need share no folder with them.

Each result is filed under the path that it would have if every node did share one. A step takes files by those paths.
"""

import posixpath
from collections.abc import Iterable, Iterator

from django.db.models import Q

from gridconsole.formats.confined import shown
from gridconsole.formats.placeholders import fill
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Node
from gridconsole.protocol import Handed
from gridconsole.results.models import ResultFile
from gridconsole.ui.refusals import NotFound, Refusal

MAX_FILES = 10_000
_MAX_NAMES_BYTES = 2 * 1024**2  # With their digests, they must fit in one message to the task's runner.
_MAX_HOME_BYTES = 2000  # PostgreSQL cannot index much more.


def _filled(job: Job, index: int, path: str) -> str:
    return fill(path, {"job": job.part_of_id or job.id, "task": index, "name": job.name})


def _workflows(**which: object) -> Iterable[int]:
    return Job.objects.filter(**which, step__isnull=False).values_list("step__workflow", flat=True)


def file_away(job_id: int, index: int, files: list[ResultFile]) -> None:
    """Before the rows are saved."""
    for workflow_id in _workflows(id=job_id):
        job = Job.objects.only("name", "cwd", "staging", "part_of_id").get(id=job_id)
        fields = {"cwd": job.cwd, **job.staging, **job.variant_of(index)}
        folder = _filled(job, index, fields.get("results_to") or fields["cwd"] or "")
        for row in files:
            home = posixpath.normpath(posixpath.join(folder, row.to or row.name)).encode()
            if row.kind == ResultFile.Kind.FILE and len(home) <= _MAX_HOME_BYTES:
                row.workflow_id, row.home = workflow_id, home


def handed_to(node: Node, job_id: int, index: int) -> list[Handed]:
    if (job := Job.objects.filter(id=job_id, claims__node=node).first()) is None:
        raise NotFound("This node is not running that job.")
    found: dict[str, Handed] = {}
    for workflow_id in _workflows(id=job_id):
        for position, take in enumerate((*job.staging.get("takes", ()), *job.variant_of(index).get("takes", ()))):
            source, path = (_filled(job, index, take[name]) for name in ("source", "path"))
            found |= {each.path: each for each in _at(workflow_id, posixpath.normpath(source), path, position)}
            if len(found) > MAX_FILES:
                raise Refusal(f"with {shown(source)} they are more than {MAX_FILES:,} files. Keep an archive instead")
    if sum(len(path.encode()) for path in found) > _MAX_NAMES_BYTES:
        raise Refusal("their names are too long in all. Keep an archive instead")
    return list(found.values())


def _at(workflow_id: int, source: str, path: str, take: int) -> Iterator[Handed]:
    """The file, or those beneath the folder. Of two with one path, the later comes last."""
    home = source.encode()
    beneath = Q(home__gt=home + b"/", home__lt=home + b"0")  # The byte after the slash.
    rows = ResultFile.objects.filter(Q(workflow_id=workflow_id, home=home) | Q(workflow_id=workflow_id) & beneath)
    found = list(rows.values_list("id", "home", "digest", "size", "executable", "bundle__saved_at")[: MAX_FILES + 1])
    if len(found) > MAX_FILES:
        raise Refusal(f"{shown(source)} has more than {MAX_FILES:,} files. Keep an archive instead")
    for _, whole, digest, size, executable, at in sorted(found, key=lambda row: row[0]):
        inner = posixpath.normpath(path + bytes(whole or b"")[len(home) :].decode())
        yield Handed(digest, size, inner, executable=executable, take=take, kept_at=at.timestamp())


def offered_to(node: Node, digest: str) -> ResultFile | None:
    """A result of a workflow that the node is running a step of."""
    rows = ResultFile.objects.filter(workflow_id__in=_workflows(claims__node=node), digest=digest)
    return rows.select_related("bundle").first()
