"""The queries on the way from a submission to its start. Written out, they take a quarter of the ORM's time."""

from collections.abc import Collection, Iterable
from typing import Any

from gridconsole import batches
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Intent

_IDS_PER_QUERY = 500
JOB_AND_OWNER = "FROM jobs_job job JOIN accounts_user owner ON owner.id = job.owner_id"


def in_groups(ids: Collection[int]) -> Iterable[tuple[str, list[int]]]:
    for group in batches.of(sorted(ids), _IDS_PER_QUERY):
        yield ", ".join(["%s"] * len(group)), group


def intents(pool_id: int, most: int) -> list[Intent]:
    return list(
        Intent.objects.raw("SELECT * FROM pools_intent WHERE pool_id = %s ORDER BY id LIMIT %s", [pool_id, most])
    )


def jobs_to_run(ids: Collection[int]) -> Iterable[Any]:
    """Jobs with what they run, their owners' `username` and `unix_account`, and the site's `map_by_same_name`."""
    columns = """job.id, owner_id, command, script, env, cwd, cwd_fallback, umask, owner.username, owner.unix_account,
        staging, job.name, part_of_id, image,
        (SELECT map_by_same_name FROM accounts_sitesettings) AS map_by_same_name"""
    for marks, group in in_groups(ids):
        yield from Job.objects.raw(f"SELECT {columns} {JOB_AND_OWNER} WHERE job.id IN ({marks})", group)
