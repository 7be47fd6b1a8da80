import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_policy_and_gpus"),
        ("jobs", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="gpu_uuids",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="attempt",
            name="slot",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="claim",
            name="borrowed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="claim",
            name="borrowed_gpus",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="claim",
            name="eviction",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="claim",
            name="gpu_uuids",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="claim",
            name="gpus",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="claim",
            name="slot",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="job",
            name="attributes",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="job",
            name="gpu_memory_mb",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="gpu_model",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="job",
            name="gpus",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="job",
            name="gpus_optional",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="project",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to="accounts.project"
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="rank",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="job",
            name="requirements",
            field=models.TextField(blank=True),
        ),
        migrations.AlterField(
            model_name="attempt",
            name="state",
            field=models.CharField(
                choices=[
                    ("queued", "Queued"),
                    ("running", "Running"),
                    ("completed", "Completed"),
                    ("failed", "Failed"),
                    ("cancelled", "Cancelled"),
                    ("lost", "Lost"),
                    ("evicted", "Evicted"),
                ],
                db_default="queued",
                max_length=10,
            ),
        ),
    ]
