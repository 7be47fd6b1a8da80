import itertools
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from django.test import Client as DjangoClient
from hypothesis import HealthCheck, settings

from tests.gpu_driver import StandInDriver
from tests.peers import why_absent
from tests.rig import Console
from tests.turns import turn_at

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
_SLOW_FOLDERS = {"access", "appearance", "backups", "browser", "e2e", "faults", "windows"}
_SLOW_FIXTURES = {"shared_console", "scripted", "install_gpus"}
_GIVE_A_DATABASE = {"db", "transactional_db", "django_db_setup", "shared_console"}
_OWN_DATABASE_OR_NONE = {
    *("agent", "backups", "classad", "client", "faults", "formats", "scheduler"),
    *("test_demo", "test_hardening", "test_installing", "test_postgresql_connections"),
}
_NAME_NUMBERS = itertools.count(random.randrange(8**6 // 2))  # Runs that share a machine begin far apart.
_AS_LETTERS = str.maketrans("01234567", "jkqvwxyz")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        place = {item.path.relative_to(Path(__file__).parent).parts[0], item.path.stem}
        if place & _SLOW_FOLDERS or _SLOW_FIXTURES & {*item.fixturenames}:
            item.add_marker("slow")
        is_given_one = item.get_closest_marker("django_db") or _GIVE_A_DATABASE & {*item.fixturenames}
        if not is_given_one and place & _OWN_DATABASE_OR_NONE:
            item.add_marker("same_on_postgresql")


@pytest.fixture(scope="module", autouse=True)
def _turn(request):
    takes = request.node.get_closest_marker("takes")
    with turn_at(takes.args[0] if takes else request.module.__name__):
        yield


@pytest.fixture(scope="session")
def need():
    """Finds a program, or skips. CI installs them all, so there a missing one fails."""

    def find(program, path=None):
        if not (found := shutil.which(program, path=path)):
            (pytest.fail if os.environ.get("GRIDCONSOLE_TESTS_NEED_TOOLS") else pytest.skip)(
                f"{program} is not installed"
            )
        return found

    return find


@pytest.fixture(scope="session")
def need_peer():
    def check(kind):
        if why := why_absent(kind):
            (pytest.fail if os.environ.get("GRIDCONSOLE_TESTS_NEED_TOOLS") and os.geteuid() == 0 else pytest.skip)(why)

    return check


@pytest.fixture(scope="session")
def shared_console():
    with Console() as console:
        yield console


@pytest.fixture
def console(shared_console):
    """A real console with its local node, shared between tests. Each leaves it idle, and its log clean."""
    already_logged = len(shared_console.up.output)
    yield shared_console
    shared_console.admin.act_on_many("cancel", state="unfinished")
    assert "Traceback" not in shared_console.up.output[already_logged:]


@pytest.fixture
def workspace():
    """A folder that any job's account can write in."""
    with tempfile.TemporaryDirectory(prefix="gridconsole-work-") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder).resolve()


@pytest.fixture
def unique():
    """Names that never repeat, and hold no word or number. Numbered nodes would be folded, as `node-[1-2]`."""
    return lambda stem: f"{stem}-{f'{next(_NAME_NUMBERS):06o}'.translate(_AS_LETTERS)}"


@pytest.fixture
def install_gpus(need, workspace, monkeypatch):
    """Builds a `StandInDriver` with these cards. Tasks can reach its folder, so one can bring about a fault."""
    if sys.platform != "linux":
        pytest.skip("NVML is used only on Linux")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(workspace), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda *cards, **options: StandInDriver(workspace, *cards, compiler=need("cc"), **options)


class Person(DjangoClient):
    """Someone who calls Django in this process: pages through their session, REST through their token."""

    def __init__(self, name, role):
        from gridconsole.accounts import requests, tokens
        from gridconsole.accounts.models import User

        super().__init__()
        self.user = User.objects.create_user(name, role=role)
        self.token = tokens.create_token(self.user, requests.NewToken())[1]
        self.force_login(self.user, backend="django.contrib.auth.backends.ModelBackend")

    def rest(self, method, path, body=None, **headers):
        send = getattr(DjangoClient(headers={"Authorization": f"Bearer {self.token}", **headers}), method.lower())
        return send(f"/api/v1{path}", *([] if body is None else [body]), content_type="application/json")

    def submit(self, **fields):
        response = self.rest("POST", "/jobs", {**({} if "script" in fields else {"command": ["true"]}), **fields})
        assert response.status_code == 201, response.json()
        return response.json()["id"]


@pytest.fixture
def pool(db):
    from gridconsole.jobs import advice, estimates, snapshot
    from gridconsole.jobs.rush import Rush
    from gridconsole.pools import requests, services
    from gridconsole.reports import history

    estimates.reusable.forget()  # Each test's database numbers its pools afresh.
    snapshot.survey_of.forget()
    snapshot.sample_of.forget()
    advice.rush = Rush()
    history._settled_steps.cache_clear()
    return services.add_pool("test", requests.NewPool(name="default"))


@pytest.fixture
def alice(pool):
    return Person("alice", "user")


@pytest.fixture
def bob(pool):
    return Person("bob", "user")


@pytest.fixture
def operator(pool):
    return Person("olga", "operator")


@pytest.fixture
def admin(pool):
    return Person("ada", "admin")


@pytest.fixture
def bench(pool):
    from tests.bench import Bench

    return Bench(pool)
