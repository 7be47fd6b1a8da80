from functools import cached_property

from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils import timezone

from gridconsole.accounts.models import Project, User
from gridconsole.jobtemplates.parameters import Parameter


class Template(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, related_name="templates")
    name = models.CharField(max_length=100)
    description = models.CharField(max_length=200, blank=True)
    project = models.ForeignKey(Project, models.SET_NULL, null=True, related_name="templates")  # Shared within it.
    revision = models.IntegerField(default=1)
    changed_at = models.DateTimeField(default=timezone.now)
    parameters = models.JSONField(default=list)  # Each a `Parameter`.
    job = models.JSONField(default=dict)  # The body of `POST /jobs`, with `{{name}}` where values go.

    class Meta:
        ordering = [Lower("name"), "id"]
        constraints = [models.UniqueConstraint("owner", Lower("name"), name="one_template_per_name")]

    def __str__(self) -> str:
        return f"{self.owner}/{self.name}"

    def get_absolute_url(self) -> str:
        return reverse("template", args=[self.id])

    @cached_property
    def declared(self) -> list[Parameter]:
        return [Parameter(**each) for each in self.parameters]
