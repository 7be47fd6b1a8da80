"""A bank's grids in a real console: its pools, its users, and the jobs that will never run. Django must be set up."""

from dataclasses import dataclass
from itertools import cycle

from django.conf import settings
from django.db import connection, transaction
from django.test import Client as Browser

from benchmarks import large_pool
from gridconsole.accounts import requests, tokens
from gridconsole.accounts.models import User
from gridconsole.client import Client
from gridconsole.jobs.models import Job, TaskRange
from gridconsole.pools.models import Intent, Pool
from tests.rig import until

_NAMES = "default rates credit equities fx commodities treasury research staging testing"
POOLS = dict(zip(_NAMES.split(), (2000, 400, 200, 130, 100, 70, 40, 30, 20, 10), strict=True))
USERS = 50
STUCK = "cannot-run"
_SHAPES = 200


@dataclass(frozen=True)
class Size:
    """Everything is scaled alike, but for the numbers of pools and users."""

    share: float

    def of(self, whole: float) -> int:
        return round(whole * self.share)

    @property
    def pools(self) -> dict[str, int]:
        return {name: self.of(nodes) for name, nodes in POOLS.items()}

    @property
    def nodes(self) -> int:
        return sum(self.pools.values())


def pool_by_size(count: int) -> list[str]:
    """That many names, or a few more, in which each pool comes about as often as its size says, and at least once."""
    return [name for name, nodes in POOLS.items() for _ in range(max(1, count * nodes // sum(POOLS.values())))]


def add_pools(admin: Client) -> None:
    for name in POOLS.keys() - {pool.name for pool in admin.pools()}:
        admin.add_pool(name)


def add_samples(size: Size) -> None:
    """So that the dashboards are full."""
    for pool in Pool.objects.all():
        large_pool.add_a_year_of_samples(pool, size.pools[pool.name])


def tokens_of_users() -> list[str]:
    users = [User.objects.get_or_create(username=f"user{number}")[0] for number in range(USERS)]
    return [tokens.create_token(user, requests.NewToken())[1] for user in users]


def admins_cookies() -> dict[str, str]:
    """A new sign-in each time."""
    browser = Browser()
    browser.force_login(User.objects.get(username="admin"), backend="django.contrib.auth.backends.ModelBackend")
    return {settings.SESSION_COOKIE_NAME: browser.cookies[settings.SESSION_COOKIE_NAME].value}


def add_stuck_jobs(users: list[Client], count: int) -> None:
    """One of each shape is submitted, and its row is then copied. A controller sees the copies once it restarts."""
    submitted = []
    for number, (pool, user) in enumerate(zip(pool_by_size(_SHAPES), cycle(users))):
        wishes = [{"requirements": f'Rack == "gone{number}"'}, {"memory_mb": 100_000 + number}, {"gpus": 5 + number}]
        submitted.append(user.submit(["price"], name=STUCK, pool=pool, **wishes[number % 3]).id)  # type: ignore[arg-type]
    until(lambda: not Intent.objects.exists())
    columns = ", ".join(f'"{field.column}"' for field in Job._meta.concrete_fields if not field.primary_key)
    copy = f"INSERT INTO jobs_job ({columns}) SELECT {columns} FROM jobs_job WHERE id BETWEEN %s AND %s ORDER BY id"
    while (missing := count - len(submitted)) > 0:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"{copy} LIMIT %s", [submitted[0], submitted[-1], min(missing, 2000)])
            copies = list(Job.objects.filter(id__gt=submitted[-1]).order_by("id").values_list("id", flat=True))
            TaskRange.objects.bulk_create(TaskRange(job_id=each, first=0, stop=1) for each in copies)
        submitted += copies
