"""How this system holds a task's processes, and waits for them."""

import sys

if sys.platform == "win32":
    from gridagent.platforms.windows import tasks
else:
    from gridagent.platforms import posix_tasks as tasks

__all__ = ["tasks"]
