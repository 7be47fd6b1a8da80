"""Stand-ins for what surrounds the bridge's own code on a front end."""

import msgspec

from gridagent.runner.identity import Identity
from gridconsole import bridge_protocol as wire
from gridconsole.protocol import Staging

TAG = "gridconsole-abc123"
_PLAIN = {
    **dict.fromkeys(["name", "script", "cwd", "indices", "queue", "project", "gpu_model", "requirements", "rank"], ""),
    **dict.fromkeys(["periodic_hold", "periodic_release", "periodic_remove"], ""),
    **dict.fromkeys(["umask", "max_running", "memory_mb", "disk_mb", "gpu_memory_mb", "time_limit_s", "start_after"]),
    **dict.fromkeys(["cwd_fallback", "hold", "exclusive", "after_any", "cancel_if_stranded"], False),
    "id": 7,
    "command": ["true"],
    "nodes": 1,
    "cpus": 1,
    "gpus": 0,
    "retries": 0,
    "priority": 0,
    "rerunnable": True,
    "env": {},
    "resources": {},
    "attributes": {},
    "after": [],
    "groups": [],
    "staging": Staging(),
}


def submission(**fields):
    return wire.Submission(**_PLAIN | fields)


def as_received(value, kind):
    """Raises if the console would refuse it."""
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=kind)


class Folder:
    """A job's folder that keeps its files in memory."""

    def __init__(self, path="/home/ali/job", cwd=""):
        self.account, self.path, self.cwd, self.files = Identity("ali", 1500, 1500, home="/home/ali"), path, cwd, {}

    def discard(self):
        self.files.clear()

    def prepare(self, fetch):
        pass

    def write(self, name, content, executable=False):
        self.files[name] = content
        return f"{self.path}/{name}"
