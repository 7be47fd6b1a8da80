from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pools", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="node",
            name="agent_attributes",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="node",
            name="devices",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="node",
            name="gpus",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="node",
            name="kept_for_job_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="node",
            name="labels",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="node",
            name="load_average",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="node",
            name="utc_offset_s",
            field=models.IntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="intent",
            name="action",
            field=models.CharField(
                choices=[
                    ("submit", "Submit"),
                    ("cancel", "Cancel"),
                    ("hold", "Hold"),
                    ("release", "Release"),
                    ("retry", "Retry"),
                    ("edit", "Edit"),
                    ("reread_node", "Reread Node"),
                    ("reread_roles", "Reread Roles"),
                    ("reread_policy", "Reread Policy"),
                ],
                max_length=20,
            ),
        ),
    ]
