from gridconsole.pools.forms import pool_field
from gridconsole.ui.forms import Form, text, tick


class JoinForm(Form):
    pool = pool_field()
    expires_in_s = text("Valid for", "Up to 366d. Nodes that have joined stay joined.", placeholder="1d")
    node_name = text("Only for the name", "Then it works once, even if the name is taken.", placeholder="any new name")
    allow_upgrades = tick(
        "Allow upgrades from the console",
        "The console can then replace the agent's code, which on most machines runs as root.",
    )
    readmits = tick(
        "Let wiped machines take back their names",
        "Without asking, if the node is offline. Tick it for systemd and cloud-init, and make the line last as long "
        "as you will reinstall with it.",
    )
    monitor_only = tick("Monitor only", "The machines report their load and health, and take no jobs.")
    allow_scavenging = tick(
        "Allow scavenging",
        "For machines that only monitor: an admin can later let them run jobs while idle, without visiting them.",
    )
