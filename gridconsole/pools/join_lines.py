"""The ways to join a machine: a line for a shell, a systemd unit, cloud-init, and a line for PowerShell."""

import json
import textwrap
from typing import NamedTuple

from django.conf import settings
from django.template.loader import render_to_string
from django.urls import reverse

from gridagent.config import EXIT_REFUSED
from gridconsole.pools.installers import fetch_command, powershell_fetch, powershell_text
from gridconsole.pools.join_inputs import NewJoinLines

_PLACES = {
    "home": "/opt/gridconsole-node",
    "unit_file": "/etc/systemd/system/grid-agent.service",
    "token_file": "/etc/grid-agent.token",
}


class JoinLines(NamedTuple):
    join_line: str
    systemd: str
    systemd_unit: str
    cloud_init: str
    powershell: str


def join_lines(token: str, wanted: NewJoinLines) -> JoinLines:
    """The token is never on a command line, which `ps` would show, nor in the unit, which anyone may read."""
    options = _agent_options(wanted)
    unit = _render(
        "grid-agent.service",
        options=options,
        url_setting=json.dumps(f"CONSOLE_URL={settings.PUBLIC_URL}", ensure_ascii=False).replace("%", "%%"),
        installer=reverse("installer", args=["service"]),
        refused=str(EXIT_REFUSED),
    )
    install = f"& ([scriptblock]::Create(({powershell_fetch('service')})))"
    return JoinLines(
        join_line=f"{fetch_command('agent')} | GRID_JOIN_TOKEN={token} sh{options and ' -s --'}{options}",
        systemd=_render("systemd.sh", token=token, unit=unit.rstrip()),
        systemd_unit=unit,
        cloud_init=_render("cloud-config.yaml", token=token, unit=textwrap.indent(unit.rstrip(), " " * 6)),
        powershell=f"$env:GRID_JOIN_TOKEN = '{token}'; {install}{_windows_options(wanted)}",
    )


def bridge_line(token: str, scheduler: str) -> str:
    return f"{fetch_command('bridge')} | GRID_JOIN_TOKEN={token} sh -s -- {scheduler}"


def _agent_options(wanted: NewJoinLines) -> str:
    options = {
        f" --name {wanted.node_name}": wanted.node_name,
        " --monitor-only": wanted.monitor_only,
        " --allow-scavenging": wanted.monitor_only and wanted.allow_scavenging,
        " --allow-upgrades": wanted.allow_upgrades,
    }
    return "".join(text for text, is_wanted in options.items() if is_wanted)


def _windows_options(wanted: NewJoinLines) -> str:
    """The console cannot upgrade those agents. Unquoted, PowerShell would read a name such as 1e3 as a number."""
    name = f" --name {powershell_text(wanted.node_name)}" if wanted.node_name else ""
    return name + _agent_options(wanted.model_copy(update={"node_name": None, "allow_upgrades": False}))


def _render(name: str, **values: str) -> str:
    return render_to_string(f"pools/joining/{name}", _PLACES | values).strip() + "\n"
