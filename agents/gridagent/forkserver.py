"""The agent's handle on whatever starts its runners."""

import sys

if sys.platform == "win32":
    from gridagent.platforms.windows.runners import Runners as ForkServer
else:
    from gridagent.platforms.posix_forkserver import ForkServer

__all__ = ["ForkServer"]
