"""Taking in a task's results or its checkpoint, from the node that runs it."""

from http import HTTPStatus

from django.db.models import QuerySet
from django.utils import timezone

from gridconsole.formats.archives import ArchiveError
from gridconsole.jobs.models import Attempt, Checkpoint
from gridconsole.pools.models import Node
from gridconsole.protocol import BundleKind
from gridconsole.results import handover, indexing
from gridconsole.results.models import Bundle, ResultFile
from gridconsole.storage import collection, quotas, uploads
from gridconsole.storage.models import Upload
from gridconsole.storage.reading import open_pieces
from gridconsole.ui import live
from gridconsole.ui.refusals import Refusal

_CHARGED_AS = {"outputs": "results", "checkpoint": "checkpoints"}


def receive(node: Node, attempt_id: int, kind: BundleKind, digest: str, position: uploads.Position, data: bytes) -> int:
    """Returns the offset to go on from, which is the size once the bundle is committed."""
    attempts = Attempt.objects.filter(id=attempt_id, node=node).select_related("job__owner")
    attempt = attempts.only("task_index", "number", "claim_id", "job__owner", "job__checkpoints").first()
    if attempt is None or (kind == "checkpoint" and not attempt.job.checkpoints):
        raise _unwanted(kind)
    return uploads.retrying(lambda: _receive(attempt, kind, digest, position, data))


def _unwanted(kind: BundleKind) -> Refusal:
    return Refusal(f"This {kind} bundle is not wanted: its attempt is not running on this node.", HTTPStatus.GONE)


def _of_task(attempt: Attempt, kind: BundleKind) -> QuerySet[Bundle] | QuerySet[Checkpoint]:
    rows = Bundle.objects.all() if kind == "outputs" else Checkpoint.objects.all()
    return rows.filter(job=attempt.job_id, task_index=attempt.task_index)


def _receive(attempt: Attempt, kind: BundleKind, digest: str, position: uploads.Position, data: bytes) -> int:
    earlier = _of_task(attempt, kind).values_list("blob", "attempt_number", "blob__size").first()
    if earlier == (digest, attempt.number, position.size):
        return position.size
    if attempt.claim_id is None:
        raise _unwanted(kind)
    freed = earlier[2] if earlier else 0
    upload = uploads.begin(attempt.job.submitter, digest, position.size, purpose=f"{kind} {attempt.id}", freed=freed)
    uploads.add(upload, position.offset, data)
    if not uploads.verify(upload):
        return uploads.next_offset(upload)
    try:
        _commit(attempt, kind, upload, _files_in(upload, kind))
    except Refusal:
        Upload.objects.filter(id=upload.id).delete()
        raise
    if earlier:
        collection.discard(earlier[0], timezone.now())
    return position.size


def _files_in(upload: Upload, kind: BundleKind) -> list[ResultFile]:
    try:
        with open_pieces(upload.pieces.all()) as file:
            if kind == "outputs":
                return indexing.index(file)
            indexing.check(file)
            return []
    except ArchiveError as error:
        if not Upload.objects.filter(id=upload.id).exists():
            raise uploads.Overtaken from None
        raise Refusal(f"The {kind} bundle was refused: {error}.") from None


def _commit(attempt: Attempt, kind: BundleKind, upload: Upload, files: list[ResultFile]) -> None:
    with uploads.committing(upload) as blob:
        quotas.lock_files(attempt.job_id, attempt.job.submitter.id)
        # With the row locked, the controller cannot end the attempt and start the next until this has committed.
        if not Attempt.objects.select_for_update().filter(id=attempt.id, claim_id__isnull=False).values_list("id"):
            raise _unwanted(kind)
        earlier = _of_task(attempt, kind)
        quotas.charge(attempt.job_id, _CHARGED_AS[kind], blob.size - sum(earlier.values_list("blob__size", flat=True)))
        earlier.delete()
        task = {"job_id": attempt.job_id, "task_index": attempt.task_index, "attempt_number": attempt.number}
        if kind == "checkpoint":
            Checkpoint.objects.create(**task, blob=blob, saved_at=timezone.now())
        else:
            bundle = Bundle.objects.create(**task, blob=blob)
            handover.file_away(attempt.job_id, attempt.task_index, files)
            for row in files:
                row.bundle = bundle
            ResultFile.objects.bulk_create(files, batch_size=1000)
        live.send_on_commit(live.output_group(attempt.job_id), live.changed([attempt.job_id]))
