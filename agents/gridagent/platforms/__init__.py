"""What differs between operating systems."""

import sys

if sys.platform == "linux":
    from gridagent.platforms import linux as platform
else:
    from gridagent.platforms import darwin as platform

__all__ = ["platform"]
