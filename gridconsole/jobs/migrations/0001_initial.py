import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("pools", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="IdBlock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(blank=True, max_length=200)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("held", "Held"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("queued", models.IntegerField(default=0)),
                ("running", models.IntegerField(default=0)),
                ("completed", models.IntegerField(default=0)),
                ("failed", models.IntegerField(default=0)),
                ("cancelled", models.IntegerField(default=0)),
                ("submitted_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("task_count", models.IntegerField(default=1)),
                ("max_running", models.IntegerField(null=True)),
                ("cpus", models.IntegerField(default=1)),
                ("memory_mb", models.IntegerField(null=True)),
                ("time_limit_s", models.IntegerField(null=True)),
                ("retries", models.IntegerField(default=0)),
                ("rerunnable", models.BooleanField(default=True)),
                ("priority", models.IntegerField(default=0)),
                ("idempotency_key", models.CharField(blank=True, max_length=200)),
                ("request_digest", models.CharField(blank=True, max_length=64)),
                ("summary", models.CharField(blank=True, max_length=200)),
                ("cwd_fallback", models.BooleanField(default=False)),
                ("umask", models.SmallIntegerField(null=True)),
                ("cwd", models.TextField(blank=True)),
                ("command", models.JSONField(default=list)),
                ("script", models.TextField(blank=True)),
                ("env", models.JSONField(default=dict)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to="pools.pool"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Claim",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("cpus", models.IntegerField()),
                ("memory_mb", models.IntegerField()),
                ("since", models.DateTimeField()),
                (
                    "node",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="claims", to="pools.node"
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="claims", to="jobs.job"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("task_index", models.IntegerField()),
                ("number", models.IntegerField()),
                ("earlier_failures", models.IntegerField(default=0)),
                ("earlier_losses", models.IntegerField(default=0)),
                ("current", models.BooleanField(db_default=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("lost", "Lost"),
                        ],
                        db_default="queued",
                        max_length=10,
                    ),
                ),
                ("claim_id", models.BigIntegerField(null=True)),
                ("cpus", models.IntegerField()),
                ("memory_mb", models.IntegerField()),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("exit_code", models.IntegerField(null=True)),
                ("cpu_s", models.FloatField(null=True)),
                ("peak_memory_mb", models.IntegerField(null=True)),
                ("account", models.TextField(blank=True, db_default="")),
                ("reason", models.TextField(blank=True, db_default="")),
                ("note", models.TextField(blank=True, db_default="")),
                ("stdout_size", models.IntegerField(db_default=0)),
                ("stderr_size", models.IntegerField(db_default=0)),
                ("stdout", models.BinaryField(null=True)),
                ("stderr", models.BinaryField(null=True)),
                (
                    "node",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attempts",
                        to="pools.node",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attempts",
                        to="jobs.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="OutputChunk",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stream", models.CharField(max_length=6)),
                ("offset", models.IntegerField()),
                ("size", models.IntegerField()),
                ("path", models.CharField(max_length=200)),
                (
                    "attempt",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="jobs.attempt",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TaskRange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("first", models.IntegerField()),
                ("stop", models.IntegerField()),
                ("attempts", models.IntegerField(default=0)),
                ("failures", models.IntegerField(default=0)),
                ("losses", models.IntegerField(default=0)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="ranges",
                        to="jobs.job",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", True)), fields=["pool"], name="unfinished_jobs"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", False)), fields=["finished_at"], name="finished_jobs"
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key__gt", "")),
                fields=("owner", "idempotency_key"),
                name="one_job_per_key",
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("claim_id__isnull", False)), fields=["claim_id"], name="live_attempts"
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(fields=["job", "state", "task_index"], name="tasks_by_state"),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(fields=["node", "id"], name="attempts_by_node"),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(fields=("job", "task_index", "number"), name="attempts_are_numbered"),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(
                condition=models.Q(("current", True)), fields=("job", "task_index"), name="one_result_per_task"
            ),
        ),
        migrations.AddConstraint(
            model_name="outputchunk",
            constraint=models.UniqueConstraint(fields=("attempt", "stream", "offset"), name="one_chunk_per_offset"),
        ),
        migrations.AddConstraint(
            model_name="taskrange",
            constraint=models.UniqueConstraint(fields=("job", "stop"), name="one_range_per_stop"),
        ),
    ]
