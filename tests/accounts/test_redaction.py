import logging
import subprocess
import sys

import pytest

from gridconsole import redaction
from gridconsole.accounts import links
from gridconsole.accounts.secrets import new_secret


def logged(message, *secrets, error=None):
    record = logging.makeLogRecord({"msg": "%s", "args": (message,), "exc_info": error and (type(error), error, None)})
    return redaction.Formatter(secrets).format(record)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"sent {new_secret('grid')}, {new_secret('join')}.", "sent grid_[hidden], join_[hidden]."),
        (f"< Authorization: Bearer {'x-y_' * 11}", "< Authorization: Bearer [hidden]"),
        ("to postgres://grid:p@ss@db:5432/grid failed", "to postgres://grid:[hidden]@db:5432/grid failed"),
        ("redis://:pw@cache/0", "redis://:[hidden]@cache/0"),
        ("unix:///run/redis.sock?db=1&password=pw&x=1", "unix:///run/redis.sock?db=1&password=[hidden]&x=1"),
    ],
    ids=["tokens", "header", "postgres", "redis", "option"],
)
def test_what_looks_like_a_secret_is_hidden(line, expected):
    assert logged(line) == expected


def test_the_links_that_the_console_makes_are_hidden(alice):
    for link in (links.SIGN_IN, links.SET_PASSWORD):
        assert logged(link.url_for(alice.user)).endswith(f"/{alice.user.id}/[hidden]")


def test_a_known_password_is_hidden_in_either_spelling_and_in_a_traceback():
    known = redaction.passwords_in("mailtos://ops:open%20sesame@mail.example?from=a", "unix:///r?password=another-one")
    line = logged("open%20sesame another-one", *known, error=ValueError("not open sesame"))
    assert line == "[hidden] [hidden]\nValueError: not [hidden]"


def test_ordinary_lines_are_left_alone():
    line = "grid_jobs at https://grid.example:8443/users/ann@example.org and /sign-in/provider/callback"
    assert logged(line, "grid", "") == line


@pytest.mark.parametrize(
    ("variable", "url"),
    [
        ("DATABASE_URL", "postgres://grid:swordfish/marlin@127.0.0.1/grid"),
        ("DATABASE_URL", "postgres://grid:8642/marlin@127.0.0.1/grid"),
        ("REDIS_URL", "redis://:swordfish#marlin@127.0.0.1"),
        ("REDIS_URL", "redis://:swordfish[marlin]@127.0.0.1"),
        ("REDIS_URL", "redis://:x@swordfish/marlin@127.0.0.1"),
    ],
)
def test_a_url_that_its_password_breaks_is_not_quoted(variable, url, tmp_path):
    env = {"GRIDCONSOLE_DATA_DIR": str(tmp_path), f"GRIDCONSOLE_{variable}": url}
    said = subprocess.run(
        [sys.executable, "-c", "import gridconsole.settings"], env=env, capture_output=True, text=True
    )
    assert f"GRIDCONSOLE_{variable} cannot be read as a URL" in said.stderr
    assert not any(piece in said.stderr for piece in ("swordfish", "marlin", "8642"))
