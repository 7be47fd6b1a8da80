"""Settings for tests that call Django directly. Those that start a real console give it a folder of its own."""

import atexit
import os
import shutil
import tempfile

for _name in [name for name in os.environ if name.startswith(("GRID_", "GRIDCONSOLE_"))]:
    if not _name.startswith("GRIDCONSOLE_TESTS_"):
        del os.environ[_name]
os.environ["GRIDCONSOLE_DATA_DIR"] = _folder = tempfile.mkdtemp(prefix="gridconsole-test-")
if _database_url := os.environ.get("GRIDCONSOLE_TESTS_DATABASE_URL"):
    os.environ["GRIDCONSOLE_DATABASE_URL"] = _database_url
atexit.register(shutil.rmtree, _folder, ignore_errors=True)

from gridconsole.settings import *  # noqa: E402, F403

ALLOWED_HOSTS = ["testserver", "127.0.0.1"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Each test client would spend 30 ms listing the static files.
SERVESTATIC_USE_FINDERS = SERVESTATIC_USE_STATIC_ROOT = False
if DATABASES["default"]["ENGINE"] == "gridconsole.sqlite":  # noqa: F405
    DATABASES["default"]["TEST"] = {"NAME": ":memory:"}  # noqa: F405  Or pytest-django names a file for each worker.
