"""The stored files that a job needs in order to run."""

from gridconsole.jobs.models import Checkpoint, Claim, Job, JobBlob
from gridconsole.pools.models import Node
from gridconsole.storage.models import JobFiles
from gridconsole.storage.quotas import lock_files
from gridconsole.ui.refusals import Conflict, NotFound


def node_may_fetch(node: Node, digest: str) -> bool:
    """Whether it is an input, a package or a checkpoint of a job that the node holds a claim for."""
    held = Claim.objects.filter(node=node).values("job")
    return any(rows.filter(blob=digest, job__in=held).exists() for rows in (JobBlob.objects, Checkpoint.objects))


def size_for(node: Node, job_id: int, digest: str) -> int:
    """Of a file that one of the node's jobs has been given."""
    rows = JobBlob.objects.filter(job=job_id, blob=digest, job__claims__node=node)
    if (size := rows.values_list("blob__size", flat=True).first()) is None:
        raise NotFound(f"{digest} has not been shared with job {job_id}.")
    return size


def _gone(files: JobFiles) -> str:
    return f"The input files of job {files.job_id} {files.fate_of('inputs')}, so it cannot run again. Submit it anew."


def why_node_lacks_inputs(node: Node) -> str:
    """Empty, unless it runs a job whose inputs have gone."""
    files = JobFiles.objects.filter(job__claims__node=node, inputs_gone_at__isnull=False).first()
    return _gone(files) if files else ""


def require_inputs(job: Job) -> None:
    """Call it in the transaction that posts a retry. They then cannot expire before the job has finished again."""
    if job.is_staged and (files := lock_files(job.id, job.submitter.id)).inputs_gone_at:
        raise Conflict(_gone(files))
