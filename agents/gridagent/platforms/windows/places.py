"""Where the service keeps things."""

import os
from pathlib import Path

HOME = Path(os.environ.get("PROGRAMDATA", r"C:\ProgramData"), "gridconsole-node")
STATE = HOME / "state"
SCRATCH = HOME / "scratch"
CHECKS = HOME / "checks.d"
INPUT = HOME / "input"
STOP_FILE = "stop"  # In a state folder, it stops that agent. A service has no console to send Ctrl-C through.
