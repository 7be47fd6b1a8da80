import os

import pytest

from tests.rig import Console
from tests.windows.wine import PREFIX, Machine


@pytest.fixture(scope="session")
def installed(need):
    need("wine")
    if not (PREFIX / "installed").exists():
        (pytest.fail if os.environ.get("GRIDCONSOLE_TESTS_NEED_TOOLS") else pytest.skip)(
            "there is no Python for Windows; run tests/peers/wine install"
        )


@pytest.fixture(scope="module")
def machine(installed):
    with Console("--no-agent") as console:
        machine = Machine(console)
        try:
            machine.boot()
            yield machine
        finally:
            machine.shut_down()
