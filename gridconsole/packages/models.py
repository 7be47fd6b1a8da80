from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.utils import timezone

from gridconsole import protocol
from gridconsole.accounts.models import Project, User
from gridconsole.pools.models import Node
from gridconsole.storage.models import Blob


class Circle(models.TextChoices):
    OWNER = "owner"
    PROJECT = "project"
    EVERYONE = "everyone"


class Package(models.Model):
    """The row outlasts removal, so that nobody else can take a name that scripts and templates still ask for."""

    name = models.CharField(max_length=100)
    owner = models.ForeignKey(User, models.PROTECT, related_name="packages")
    description = models.CharField(max_length=200, blank=True)
    project = models.ForeignKey(Project, models.SET_NULL, null=True, related_name="packages")
    used_by = models.CharField(max_length=10, choices=Circle, default=Circle.OWNER)
    published_by = models.CharField(max_length=10, choices=Circle, default=Circle.OWNER)
    on_every_node = models.BooleanField(default=False)
    newest = models.ForeignKey("Version", models.SET_NULL, null=True, related_name="+")
    needs_refresh = models.BooleanField(default=False)  # Nodes have yet to be told of a change.
    created_at = models.DateTimeField(default=timezone.now)
    removed_at = models.DateTimeField(null=True)

    class Meta:
        ordering = [Lower("name")]
        constraints = [models.UniqueConstraint(Lower("name"), name="one_package_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def watch(self) -> "Repository | None":
        return getattr(self, "repository", None)

    def kept_versions(self) -> "models.QuerySet[Version]":
        return self.versions.filter(blob__isnull=False)


@receiver(pre_delete, sender=Project)
def _unshare(instance: Project, **_: object) -> None:
    instance.packages.filter(used_by=Circle.PROJECT).update(used_by=Circle.OWNER)
    instance.packages.update(published_by=Circle.OWNER)


class Version(models.Model):
    """Removing one takes away its blob and leaves the row, so that its label can never mean other bytes."""

    package = models.ForeignKey(Package, models.CASCADE, related_name="versions", db_index=False)
    label = models.CharField(max_length=100)
    blob = models.ForeignKey(Blob, models.PROTECT, null=True, related_name="package_versions")
    digest = models.CharField(max_length=64)
    size = models.BigIntegerField()
    files = models.IntegerField()
    commit = models.CharField(max_length=64, blank=True)
    publisher = models.CharField(max_length=120)
    published_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-published_at", "-id"]
        constraints = [models.UniqueConstraint(fields=["package", "label"], name="one_version_per_label")]

    def __str__(self) -> str:
        return f"{self.package.name}@{self.label}"

    @staticmethod
    def charged_to(users: models.QuerySet[User]) -> Q:
        """Storage asks this. A version counts against its publisher's quota, and one from git against the owner's."""
        return Q(commit="", publisher__in=users.values("username")) | Q(commit__gt="", package__owner__in=users)

    @property
    def for_nodes(self) -> protocol.Package:
        return protocol.Package(self.package.name, self.label, self.digest, self.size)


class Offer(models.Model):
    """The node has been told to keep this package ahead of need, and so may fetch its newest version."""

    package = models.ForeignKey(Package, models.CASCADE, related_name="offers", db_index=False)
    node = models.ForeignKey(Node, models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["package", "node"], name="one_offer_per_node")]


class Repository(models.Model):
    """Where a package's versions come from, if git is watched for them."""

    package = models.OneToOneField(Package, models.CASCADE, primary_key=True, related_name="repository")
    url = models.TextField()  # Without the user and password, which are all that is secret.
    credentials = models.TextField(blank=True)
    ref = models.CharField(max_length=200, blank=True)  # Empty for the default branch.
    folder = models.TextField(blank=True)
    every_s = models.IntegerField()
    due_at = models.DateTimeField(default=timezone.now)
    busy_until = models.DateTimeField(null=True)  # A worker is checking it, and is presumed dead after this.
    checked_at = models.DateTimeField(null=True)
    seen = models.CharField(max_length=64, blank=True)  # What `ref` named when it was last published.
    error = models.TextField(blank=True)

    @property
    def has_credentials(self) -> bool:
        return bool(self.credentials)

    @property
    def is_being_checked(self) -> bool:
        return self.busy_until is not None or self.due_at <= timezone.now()
