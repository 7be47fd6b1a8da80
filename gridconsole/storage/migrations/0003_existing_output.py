from django.db import migrations

# Output that is there already counts towards quotas, and is marked so that it does not start to expire.
_MARK = """
INSERT INTO storage_jobfiles (job_id, owner_id, finished_at, predates_expiry, output)
SELECT job.id, job.owner_id, job.finished_at, TRUE, COALESCE(
    (SELECT SUM(CAST(stdout_size AS BIGINT) + stderr_size) FROM jobs_attempt WHERE job_id = job.id), 0
)
FROM jobs_job job WHERE job.id NOT IN (SELECT job_id FROM storage_jobfiles)
"""


class Migration(migrations.Migration):
    dependencies = [("storage", "0002_uploads_and_quotas")]

    operations = [migrations.RunSQL(_MARK, migrations.RunSQL.noop)]
