from functools import cached_property
from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from gridconsole.accounts.allocation import Allocation


class Role(models.TextChoices):
    """In rising order: each may do all that the one before may."""

    USER = "user"
    OPERATOR = "operator"
    ADMIN = "admin"


class UserManager(BaseUserManager["User"]):
    def create_user(self, username: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(username=username, **fields)
        user.set_password(password)
        user.save()
        return user

    def create_superuser(self, username: str, password: str | None = None, **fields: Any) -> "User":
        return self.create_user(username, password, **fields, role=Role.ADMIN)


class User(AbstractBaseUser):
    username = models.CharField(max_length=100, unique=True)
    role = models.CharField(max_length=10, choices=Role, default=Role.USER)
    # The role then holds only in `role_pools`. It is a column of its own, so that losing the last pool widens nothing.
    is_limited = models.BooleanField(default=False, db_default=False)
    unix_account = models.CharField(max_length=100, blank=True)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)
    # For an account that is linked to a provider: when its tokens and password stop, unless it signs in again.
    access_ends_at = models.DateTimeField(null=True)

    USERNAME_FIELD = "username"
    objects: ClassVar[UserManager] = UserManager()

    class Meta:
        ordering = ["username"]
        constraints = [models.UniqueConstraint(Lower("username"), name="one_user_per_name")]

    @cached_property
    def role_pool_ids(self) -> frozenset[int]:
        return frozenset(pool.id for pool in self.role_pools.all()) if self.is_limited else frozenset()

    @property
    def role_pool_names(self) -> list[str] | None:
        """None if the role is not limited."""
        return sorted(pool.name for pool in self.role_pools.all()) if self.is_limited else None

    @property
    def has_lapsed(self) -> bool:
        return self.access_ends_at is not None and self.access_ends_at <= timezone.now()


class Identity(models.Model):
    """Someone at a single sign-on provider. Without a user, they are waiting for an admin."""

    issuer = models.TextField()
    subject = models.CharField(max_length=255)
    user = models.OneToOneField(User, models.CASCADE, null=True, related_name="identity")
    # What the provider last called them. These are only shown.
    name = models.CharField(max_length=255, blank=True)
    email = models.CharField(max_length=255, blank=True)
    seen_at = models.DateTimeField(null=True)
    obstacle = models.TextField(blank=True)  # Why they are waiting.
    named_the_account = models.BooleanField(default=False)  # No admin chose its name.

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_identity_per_subject")]


class Project(models.Model):
    """A group of users. A job may name one of its owner's, and is then charged to it and may use its bookings."""

    name = models.CharField(max_length=100, unique=True)
    members = models.ManyToManyField(User, related_name="projects")
    field_of_study = models.CharField(max_length=200, blank=True)
    allocation_units = models.BigIntegerField(null=True)
    allocation_starts_on = models.DateField(null=True)
    allocation_ends_on = models.DateField(null=True)
    # In every pool since the allocation's first day, or ever if there is none. Controllers add to it as they charge.
    used_units = models.FloatField(default=0.0)

    class Meta:
        ordering = ["name"]
        # Expressions compare names without regard to case.
        constraints = [models.UniqueConstraint(Lower("name"), name="one_project_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def allocation(self) -> Allocation | None:
        if self.allocation_units is None or self.allocation_starts_on is None:
            return None
        dates = self.allocation_starts_on, self.allocation_ends_on
        return Allocation(self.name, self.allocation_units, self.used_units, *dates)


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    label = models.CharField(max_length=200)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]


class SiteSettings(models.Model):
    """At most one row."""

    map_by_same_name = models.BooleanField(default=False)

    @classmethod
    def current(cls) -> "SiteSettings":
        return cls.objects.filter(pk=1).first() or cls(pk=1)


class AuditEvent(models.Model):
    """Names are copied rather than linked, so that the trail outlasts what it is about."""

    at = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=120)
    action = models.CharField(max_length=40)
    kind = models.CharField(max_length=20)
    target = models.CharField(max_length=200)
    detail = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["kind", "target"])]
