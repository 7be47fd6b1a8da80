"""What differs between operating systems: `platform` has what each measures, `host` its files, sockets and signals."""

import sys

if sys.platform == "win32":
    from gridagent.platforms.windows import host
    from gridagent.platforms.windows import machine as platform
elif sys.platform == "linux":
    from gridagent.platforms import linux as platform
    from gridagent.platforms import posix as host
else:
    from gridagent.platforms import darwin as platform
    from gridagent.platforms import posix as host

__all__ = ["host", "platform"]
