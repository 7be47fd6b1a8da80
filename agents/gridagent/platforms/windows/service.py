"""The Windows service. It keeps an agent running, and stops it gently."""

import contextlib
import os
import subprocess
import sysconfig
import threading
import time
from collections.abc import Iterator
from typing import Any

import msgspec
import pywintypes
import servicemanager
import win32service
import win32serviceutil
import winerror

from gridagent.config import CREDENTIAL_FILE, EXIT_REFUSED
from gridagent.platforms.windows import places
from gridagent.platforms.windows.errors import as_os_errors

NAME = "grid-agent"
LOG = places.STATE / "agent.log"
_TITLE = "gridconsole node"
_SETTINGS = places.STATE / "service"
_LONGEST_LOG_BYTES = 10 * 1024**2
_RESTART_S = 5
_STOPPING_S = 90
_LOOK_S = 0.25


class Settings(msgspec.Struct):
    python: str
    options: list[str]
    join_token: str


class _Service(win32serviceutil.ServiceFramework):
    _svc_name_ = NAME
    _svc_display_name_ = _TITLE
    _stopping = threading.Event()

    def SvcStop(self) -> None:
        self.ReportServiceStatus(win32service.SERVICE_STOP_PENDING, waitHint=_STOPPING_S * 1000)
        self._stopping.set()

    SvcShutdown = SvcStop

    def SvcDoRun(self) -> None:
        while self._run_agent() not in (0, EXIT_REFUSED) and not self._stopping.wait(_RESTART_S):
            pass

    def _run_agent(self) -> int:
        settings = msgspec.json.decode(_SETTINGS.read_bytes(), type=Settings)
        with contextlib.suppress(OSError):
            if LOG.stat().st_size > _LONGEST_LOG_BYTES:
                LOG.replace(LOG.with_suffix(".old"))
        with LOG.open("ab") as log:
            agent = subprocess.Popen(
                [settings.python, "-P", "-X", "utf8", "-m", "gridagent", "run", *settings.options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, "GRID_JOIN_TOKEN": settings.join_token},
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
        while agent.poll() is None and not self._stopping.wait(_LOOK_S):
            pass
        give_up_at = time.monotonic() + _STOPPING_S
        while agent.poll() is None and time.monotonic() < give_up_at:
            (places.STATE / places.STOP_FILE).touch()  # Again and again, since an agent that is starting removes it.
            time.sleep(_LOOK_S)
        agent.kill()
        return agent.wait()


def serve() -> None:
    servicemanager.Initialize()
    servicemanager.PrepareToHostSingle(_Service)
    servicemanager.StartServiceCtrlDispatcher()


@contextlib.contextmanager
def _manager() -> Iterator[Any]:
    with as_os_errors():
        manager = win32service.OpenSCManager(None, None, win32service.SC_MANAGER_ALL_ACCESS)
        try:
            yield manager
        finally:
            win32service.CloseServiceHandle(manager)


def _state() -> int | None:
    try:
        return int(win32serviceutil.QueryServiceStatus(NAME)[1])
    except pywintypes.error as error:
        if error.winerror == winerror.ERROR_SERVICE_DOES_NOT_EXIST:
            return None
        raise


def is_running() -> bool:
    with as_os_errors():
        return _state() not in (None, win32service.SERVICE_STOPPED)


def has_joined() -> bool:
    return (places.STATE / CREDENTIAL_FILE).exists()


def start(settings: Settings) -> None:
    """And has it start at every boot."""
    _SETTINGS.write_bytes(msgspec.json.encode(settings))
    # The process that Windows starts must be the one that answers it, and a virtual environment's python.exe is not.
    code = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r}); import {__name__} as it; it.serve()"
    line = subprocess.list2cmdline([places.REAL_PYTHON, "-I", "-c", code])
    how = win32service.SERVICE_WIN32_OWN_PROCESS, win32service.SERVICE_AUTO_START, win32service.SERVICE_ERROR_NORMAL
    api: Any = win32service
    with _manager() as manager:
        if _state() is None:
            service = api.CreateService(
                manager, NAME, _TITLE, api.SERVICE_ALL_ACCESS, *how, line, None, 0, None, None, None
            )
        else:
            service = api.OpenService(manager, NAME, api.SERVICE_ALL_ACCESS)
            api.ChangeServiceConfig(service, *how, line, None, 0, None, None, None, _TITLE)
        restarts = [(api.SC_ACTION_RESTART, _RESTART_S * 1000)]
        recovery = {"ResetPeriod": 86_400, "RebootMsg": None, "Command": None, "Actions": restarts}
        api.ChangeServiceConfig2(service, api.SERVICE_CONFIG_FAILURE_ACTIONS, recovery)
        api.StartService(service, None)


def stop() -> None:
    if is_running():
        with contextlib.suppress(pywintypes.error):  # It may be stopping already.
            win32serviceutil.StopService(NAME)
    give_up_at = time.monotonic() + _STOPPING_S + _RESTART_S
    while is_running():
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"The service {NAME} has not stopped.")
        time.sleep(_LOOK_S)


def remove() -> None:
    stop()
    with _manager() as manager:
        if _state() is not None:
            win32service.DeleteService(win32service.OpenService(manager, NAME, win32service.SERVICE_ALL_ACCESS))
    _SETTINGS.unlink(missing_ok=True)
