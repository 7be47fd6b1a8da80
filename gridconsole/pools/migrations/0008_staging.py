from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pools", "0007_elastic_nodes"),
    ]

    operations = [
        migrations.AddField(
            model_name="node",
            name="cached",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="node",
            name="can_stage",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="node",
            name="scratch_used_mb",
            field=models.BigIntegerField(default=0),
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
                    ("cancel_tasks", "Cancel Tasks"),
                    ("reread_node", "Reread Node"),
                    ("reread_roles", "Reread Roles"),
                    ("reread_policy", "Reread Policy"),
                    ("reread_projects", "Reread Projects"),
                    ("move", "Move"),
                    ("reread_pool", "Reread Pool"),
                    ("reread_nodes", "Reread Nodes"),
                    ("evict_nodes", "Evict Nodes"),
                    ("take_out_gpu", "Take Out Gpu"),
                    ("return_gpu", "Return Gpu"),
                ],
                max_length=20,
            ),
        ),
    ]
