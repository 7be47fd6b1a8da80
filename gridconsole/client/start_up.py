"""Starting and ending are most of a short command's time."""

import atexit
import gc
import sys


def trim_start_and_exit() -> None:
    """For a program of our own, before it imports httpx. A library must not do this to its caller."""
    # httpx does without its own command line if that cannot be imported, and so does not load rich and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    atexit.register(gc.freeze)  # Or Python would search all that was imported for garbage as it exits.
