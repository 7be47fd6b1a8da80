import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_usage_and_allocations"),
        ("jobs", "0005_attempt_nodes"),
        ("pools", "0008_staging"),
        ("storage", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("task_index", models.IntegerField()),
                ("attempt_number", models.IntegerField()),
                ("saved_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Dependency",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "when",
                    models.CharField(
                        choices=[
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("ended", "Ended"),
                            ("started", "Started"),
                        ],
                        max_length=10,
                    ),
                ),
                ("by_task", models.BooleanField(default=False)),
                ("task", models.IntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="JobBlob",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ],
        ),
        migrations.CreateModel(
            name="TaskGroup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("first", models.IntegerField()),
                ("variant", models.JSONField()),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="after_any",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="avoids",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="job",
            name="cache_keys",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="job",
            name="cancel_if_stranded",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="checkpoints",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="disk_mb",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="exclusive",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="indices",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="job",
            name="is_staged",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="is_stranded",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="needs_notice",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="notify",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="parked",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="job",
            name="part_of",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="parts", to="jobs.job"
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="periodic_hold",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="job",
            name="periodic_release",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="job",
            name="periodic_remove",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="job",
            name="staging",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="job",
            name="start_after",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="taskrange",
            name="reason",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="taskrange",
            name="standing",
            field=models.SmallIntegerField(
                choices=[(0, "Ready"), (1, "Blocked"), (2, "Held"), (3, "Cancelled")], db_default=0
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(condition=models.Q(("needs_notice", True)), fields=["id"], name="jobs_to_announce"),
        ),
        migrations.AddField(
            model_name="checkpoint",
            name="blob",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="storage.blob"),
        ),
        migrations.AddField(
            model_name="checkpoint",
            name="job",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="saved_checkpoints",
                to="jobs.job",
            ),
        ),
        migrations.AddField(
            model_name="dependency",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="dependencies", to="jobs.job"
            ),
        ),
        migrations.AddField(
            model_name="dependency",
            name="upstream",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="dependents", to="jobs.job"
            ),
        ),
        migrations.AddField(
            model_name="jobblob",
            name="blob",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="storage.blob"),
        ),
        migrations.AddField(
            model_name="jobblob",
            name="job",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="blobs", to="jobs.job"
            ),
        ),
        migrations.AddField(
            model_name="taskgroup",
            name="job",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="groups", to="jobs.job"
            ),
        ),
        migrations.AddConstraint(
            model_name="checkpoint",
            constraint=models.UniqueConstraint(fields=("job", "task_index"), name="one_checkpoint_per_task"),
        ),
        migrations.AddConstraint(
            model_name="jobblob",
            constraint=models.UniqueConstraint(fields=("job", "blob"), name="one_use_per_blob"),
        ),
        migrations.AddConstraint(
            model_name="taskgroup",
            constraint=models.UniqueConstraint(fields=("job", "first"), name="one_group_per_first"),
        ),
    ]
