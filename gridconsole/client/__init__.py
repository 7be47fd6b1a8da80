"""The Python client: `from gridconsole.client import Client, GridExecutor`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gridconsole.client.api import Client
    from gridconsole.client.errors import GridError, Unreachable
    from gridconsole.client.executor.errors import BrokenGrid, WorkerLost
    from gridconsole.client.executor.executor import GridExecutor

__all__ = ["BrokenGrid", "Client", "GridError", "GridExecutor", "Unreachable", "WorkerLost"]
_HOMES = {
    "Client": "api",
    "GridError": "errors",
    "Unreachable": "errors",
    "GridExecutor": "executor.executor",
    "BrokenGrid": "executor.errors",
    "WorkerLost": "executor.errors",
}


def __getattr__(name: str) -> Any:
    """Imports on demand, since the agent uses part of this package and has no use for httpx in its memory."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
