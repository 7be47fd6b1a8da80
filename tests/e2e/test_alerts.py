"""Alerts about real processes, evaluated by two web processes at once and sent to real servers."""

import contextlib
import json
import signal
import sqlite3

from tests.receivers import SECRET, Webhook
from tests.rig import STALL_S, Console, until

BRISK = {"GRIDCONSOLE_ALERT_AFTER_S": "5", "GRIDCONSOLE_NODE_LOST_S": str(2 * STALL_S)}


@contextlib.contextmanager
def frozen(console, word):
    """Unlike one that is killed, it is not started again."""
    process = console.child(word)
    with contextlib.closing(sqlite3.connect(console.data / "db.sqlite3", timeout=60)) as database:
        database.execute("BEGIN IMMEDIATE")  # So that it is not frozen with SQLite's one write lock in its hands.
        process.suspend()
    try:
        yield
    finally:
        process.resume()


def test_the_controller_redis_and_a_node_each_go_and_come_back():
    with Webhook() as webhook, Webhook() as stuck, Console("--no-agent", env=BRISK) as console:

        def told(start):
            return [
                line for each in webhook.messages for line in each["message"].splitlines() if line.startswith(start)
            ]

        stuck.answering.clear()
        console.spawn([console.bin / "gridconsole", "web", "--port=0"])
        console.admin.add_destination("stuck", stuck.url)
        assert "JSON" in console.run("grid", "destination", "add", "ops", input=f"{webhook.url}\n").stdout
        agent = console.node("n1")

        with frozen(console, "launcher control"), frozen(console, "redis-server|valkey"):
            until(lambda: told("No controller") and told("Redis does not answer"))
            assert 'gridconsole_controller_up{pool="default"} 0.0' in console.http().get("/metrics").text
        until(lambda: told("Cleared: Controller down") and told("Cleared: Redis down"))
        assert not told("Node n1")

        agent.stop(signal.SIGKILL)
        until(lambda: told("Node n1 has stopped reporting"))
        console.run("grid", "acknowledge", "--all", "--kind", "node_lost", "--note", "On my way")
        [alert] = json.loads(console.run("grid", "alerts", "--kind", "node_lost", "--json").stdout)["items"]
        assert (alert["state"], alert["note"], alert["url"]) == ("acknowledged", "On my way", f"{console.url}/nodes/n1")
        console.node("n1")
        until(lambda: told("Cleared: Node lost"))

        assert [len(told(start)) for start in ("Redis does", "Cleared: Redis", "Node n1", "Cleared: Node")] == [1] * 4
        assert stuck.calls and not stuck.messages and SECRET not in console.logs
        stuck.answering.set()
