import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("jobs", "0006_staging"),
        ("pools", "0008_staging"),
        ("storage", "0003_existing_output"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Bookmark",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("horizon", models.DateTimeField(null=True)),
                ("taken_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="CopiedJob",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="copied",
                        serialize=False,
                        to="jobs.job",
                    ),
                ),
                ("whole_as_of", models.DateTimeField(null=True)),
                ("partly_as_of", models.DateTimeField(null=True)),
                ("next_task", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("dataset", models.CharField(blank=True, max_length=100)),
                ("zone", models.CharField(blank=True, max_length=64)),
                ("zone_is_fixed", models.BooleanField(default=False)),
                ("home_cluster", models.TextField(blank=True)),
                ("cpus", models.IntegerField(null=True)),
                ("nodes", models.IntegerField(null=True)),
                ("gpus", models.IntegerField(null=True)),
                ("job_count", models.BigIntegerField(default=0)),
                ("revision", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "pool",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="pools.pool"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Segment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("first_at", models.FloatField()),
                ("first_key", models.BigIntegerField()),
                ("last_at", models.FloatField()),
                ("count", models.IntegerField()),
                ("data", models.BinaryField()),
                (
                    "source",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="segments",
                        to="ledger.source",
                    ),
                ),
            ],
            options={
                "ordering": ["first_at", "first_key"],
            },
        ),
        migrations.CreateModel(
            name="Chore",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("lane", models.SmallIntegerField(null=True, unique=True)),
                ("tries", models.SmallIntegerField(default=0)),
                ("progress", models.FloatField(default=0.0)),
                ("step", models.CharField(blank=True, max_length=200)),
                ("problem", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seen_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("request", models.JSONField(default=dict)),
                ("result", models.JSONField(null=True)),
                (
                    "blob",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="storage.blob"
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="chores", to="ledger.source"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("dataset"),
                condition=models.Q(("pool", None)),
                name="one_dataset_per_name",
            ),
        ),
        migrations.AddIndex(
            model_name="segment",
            index=models.Index(fields=["source", "first_at", "first_key"], name="segments_in_order"),
        ),
    ]
