from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0009_streams")]

    operations = [
        migrations.AddIndex(
            model_name="job",
            index=models.Index(condition=models.Q(state="failed"), fields=["pool", "finished_at"], name="failed_jobs"),
        ),
    ]
