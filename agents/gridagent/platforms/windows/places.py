"""Where the service keeps things."""

import sys

import platformdirs

# A virtual environment's python.exe only starts this one, and so has another pid.
REAL_PYTHON: str = getattr(sys, "_base_executable", sys.executable)
HOME = platformdirs.site_data_path("gridconsole-node", appauthor=False)
STATE = HOME / "state"
SCRATCH = HOME / "scratch"
CHECKS = HOME / "checks.d"
INPUT = HOME / "input"
STOP_FILE = "stop"  # In a state folder, it stops that agent. A service has no console to send Ctrl-C through.
