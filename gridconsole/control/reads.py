"""The queries on the way from a submission to its start. Written out, they take a quarter of the ORM's time."""

from collections.abc import Collection, Iterable
from typing import Any

from django.db import connection

from gridconsole.jobs.models import Job
from gridconsole.pools.models import Intent

_IDS_PER_QUERY = 500
_JOB_AND_OWNER = "FROM jobs_job job JOIN accounts_user owner ON owner.id = job.owner_id"
_SCHEDULING = """job.id, owner_id, state, completed, failed, submitted_at, started_at, finished_at, task_count,
    max_running, cpus, memory_mb, time_limit_s, retries, rerunnable, priority, gpus, gpus_optional, gpu_model,
    gpu_memory_mb, requirements, "rank", attributes, queue, nodes, same, resources, owner.username, owner.role,
    disk_mb, "exclusive", is_staged, checkpoints, cache_keys, start_after, after_any, cancel_if_stranded, is_stranded,
    periodic_hold, periodic_release, periodic_remove, avoids, os, image, serves,
    owner.is_active, owner.is_limited, (SELECT name FROM accounts_project WHERE id = job.project_id) AS project_name"""


def _in_groups(ids: Collection[int]) -> Iterable[tuple[str, list[int]]]:
    ordered = sorted(ids)
    for first in range(0, len(ordered), _IDS_PER_QUERY):
        group = ordered[first : first + _IDS_PER_QUERY]
        yield ", ".join(["%s"] * len(group)), group


def intents(pool_id: int, most: int) -> list[Intent]:
    return list(
        Intent.objects.raw("SELECT * FROM pools_intent WHERE pool_id = %s ORDER BY id LIMIT %s", [pool_id, most])
    )


def jobs_to_schedule(ids: Collection[int]) -> Iterable[Any]:
    """Jobs without what they run, with `project_name` and their owners' `username`, `role` and `is_active`."""
    for marks, group in _in_groups(ids):
        yield from Job.objects.raw(f"SELECT {_SCHEDULING} {_JOB_AND_OWNER} WHERE job.id IN ({marks})", group)


def ranges(job_ids: Collection[int]) -> Iterable[tuple[Any, ...]]:
    columns = 'job_id, "first", stop, attempts, failures, losses, standing, reason'
    for marks, group in _in_groups(job_ids):
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT {columns} FROM jobs_taskrange WHERE job_id IN ({marks}) ORDER BY job_id, stop", group
            )
            yield from cursor.fetchall()


def jobs_to_run(ids: Collection[int]) -> Iterable[Any]:
    """Jobs with what they run, their owners' `username` and `unix_account`, and the site's `map_by_same_name`."""
    columns = """job.id, owner_id, command, script, env, cwd, cwd_fallback, umask, owner.username, owner.unix_account,
        staging, job.name, part_of_id, image,
        (SELECT map_by_same_name FROM accounts_sitesettings) AS map_by_same_name"""
    for marks, group in _in_groups(ids):
        yield from Job.objects.raw(f"SELECT {columns} {_JOB_AND_OWNER} WHERE job.id IN ({marks})", group)
