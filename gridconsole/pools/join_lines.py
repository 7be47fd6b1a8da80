"""The three ways to join a machine: a line for a shell, a systemd unit, and cloud-init."""

import json
import textwrap
from typing import NamedTuple

from django.conf import settings
from django.template.loader import render_to_string
from django.urls import reverse

from gridagent.config import EXIT_REFUSED
from gridconsole.pools.installers import fetch_command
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
    return JoinLines(
        join_line=f"{fetch_command('agent')} | GRID_JOIN_TOKEN={token} sh{options and ' -s --'}{options}",
        systemd=_render("systemd.sh", token=token, unit=unit.rstrip()),
        systemd_unit=unit,
        cloud_init=_render("cloud-config.yaml", token=token, unit=textwrap.indent(unit.rstrip(), " " * 6)),
    )


def bridge_line(token: str, scheduler: str) -> str:
    return f"{fetch_command('bridge')} | GRID_JOIN_TOKEN={token} sh -s -- {scheduler}"


def _agent_options(wanted: NewJoinLines) -> str:
    options = {
        f" --name {wanted.node_name}": wanted.node_name,
        " --monitor-only": wanted.monitor_only,
        " --allow-upgrades": wanted.allow_upgrades,
    }
    return "".join(text for text, is_wanted in options.items() if is_wanted)


def _render(name: str, **values: str) -> str:
    return render_to_string(f"pools/joining/{name}", _PLACES | values).strip() + "\n"
