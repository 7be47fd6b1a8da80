import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_usage_and_allocations"),
        ("jobs", "0006_staging"),
        ("storage", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Quota",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("size_mb", models.BigIntegerField()),
            ],
        ),
        migrations.AddField(
            model_name="blob",
            name="due_at",
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("purpose", models.CharField(blank=True, max_length=40)),
                ("digest", models.CharField(max_length=64)),
                ("size", models.BigIntegerField()),
                ("name", models.CharField(blank=True, max_length=200)),
                ("stored", models.BigIntegerField(default=0)),
                ("used_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Piece",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("offset", models.BigIntegerField(default=0)),
                ("size", models.IntegerField(default=0)),
                ("path", models.CharField(max_length=200)),
                (
                    "blob",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="pieces",
                        to="storage.blob",
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="pieces",
                        to="storage.upload",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Holding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(blank=True, max_length=200)),
                ("used_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "blob",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="storage.blob"),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("owner", "blob"), name="one_holding_per_blob")],
            },
        ),
        migrations.CreateModel(
            name="JobFiles",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="files",
                        serialize=False,
                        to="jobs.job",
                    ),
                ),
                ("output", models.BigIntegerField(db_default=0)),
                ("results", models.BigIntegerField(db_default=0)),
                ("checkpoints", models.BigIntegerField(db_default=0)),
                ("finished_at", models.DateTimeField(db_index=True, null=True)),
                ("predates_expiry", models.BooleanField(db_default=False)),
                ("output_gone_at", models.DateTimeField(null=True)),
                ("results_gone_at", models.DateTimeField(null=True)),
                ("inputs_gone_at", models.DateTimeField(null=True)),
                ("deleted_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(
                            ("output__gt", 0), ("results__gt", 0), ("checkpoints__gt", 0), _connector="OR"
                        ),
                        fields=["owner"],
                        name="jobs_taking_room",
                    )
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="upload",
            constraint=models.UniqueConstraint(fields=("owner", "purpose", "digest"), name="one_upload_per_digest"),
        ),
        migrations.AddIndex(
            model_name="piece",
            index=models.Index(fields=["blob", "offset"], name="pieces_of_blobs"),
        ),
    ]
