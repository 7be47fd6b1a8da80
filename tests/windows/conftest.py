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
    """Its tasks are not lost, however long an agent takes to start again."""
    with Console("--no-agent", env={"GRIDCONSOLE_NODE_LOST_S": "3600"}) as console:
        machine = Machine(console)
        try:
            machine.boot()
            yield machine
        finally:
            machine.shut_down()
