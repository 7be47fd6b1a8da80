"""Consoles that earlier versions stored, which every later one must open whole. Add to them, and never remake one.

    .venv/bin/python -m tests.backups.stored_consoles NAME

makes `stored/NAME` with this version: a data folder, a backup of it, and what the console then answered.
"""

import contextlib
import hashlib
import io
import json
import lzma
import signal
import socket
import sqlite3
import sys
import tarfile
from pathlib import Path

import msgspec

from gridconsole import bridge_protocol as wire
from gridconsole import protocol
from gridconsole.client import Client
from tests.ledger.logs import write_sacct
from tests.rig import ON_SQLITE, Console, until

FOLDER = Path(__file__).with_name("stored")
PASSWORD = "a phrase for the stored console"
KEEP_EVERYTHING = {f"GRIDCONSOLE_KEEP_{kind}_DAYS": "0" for kind in ("OUTPUT", "RESULTS", "INPUTS", "PARTIAL")}
_CONFIG = '[provisioners.rack]\nstart = ["true"]\nstop = ["true"]\n'
# Of each route, the fields that neither time nor a restart changes.
_LASTING = {
    "/users": "name role unix_account",
    "/projects": "name members allocation_units",
    "/pools": "name kind",
    "/pools/default/policy": "version queues reservations",
    "/pools/default/elastic-groups": "name provisioner",
    "/nodes": "name pool cpus gpus",
    "/jobs": "id name owner counts submitted_at",
    "/packages": "name owner",
    "/templates": "name owner parameters",
    "/workflows": "id name state",
    "/datasets": "name jobs",
    "/alert-destinations": "name",
}


def answers(console: Console) -> dict[str, object]:
    """What it says of its rows, and a digest of every stored byte that it serves."""
    client, said = console.admin, dict[str, object]()
    with console.http() as http:
        for route, fields in _LASTING.items():
            answer = http.get(f"/api/v1{route}").raise_for_status().json()
            said[route] = [{name: row[name] for name in fields.split()} for row in answer.get("items", [answer])]
    for job in (job for job in client.jobs(pool="default").items if job.is_finished):
        for task in client.tasks(job.id).items:
            said[f"output of {job.id}.{task.index}"] = _digest([client.output(job.id, task.index)])
        for result in (each for each in client.results(job.id).items if each.kind == "file"):
            said[f"result {result.name} of {job.id}"] = _digest(client.read_result(job.id, result.id))
    return said


def _digest(pieces):
    return hashlib.sha256(b"".join(pieces)).hexdigest()


def _furnish(console: Console) -> None:
    admin = console.admin
    (console.data / "gridconsole.toml").write_text(_CONFIG)
    admin.add_user("alice")
    alice = Client(console.url, console.run("gridconsole", "token", "alice").stdout.strip())
    admin.change_user("alice", role="operator")
    with console.http() as browser:
        browser.get(link := admin.password_link("alice"))
        browser.post(link, data={"password": PASSWORD, "csrfmiddlewaretoken": next(iter(browser.cookies.values()))})
    admin.add_project("physics", ["alice"], allocation_units=1000)
    admin.set_quota("alice", 500)
    admin.change_settings(map_by_same_name=False)
    rule = {"name": "Cores for GPU jobs", "cpus_per_gpu": 1}
    admin.change_policy("default", queues=[{"name": "short", "max_time_s": 3600}], reservations=[rule])
    admin.add_elastic_group("default", "rack", provisioner="rack", nodes="spare1", cpus=1, memory_mb=1024)
    admin.pause_elastic_group("default", "rack")
    admin.add_destination("pager", "json://127.0.0.1:9/", enabled=False)
    console.node("n1", "--cpus=4", "--memory-mb=4096", "--simulate-gpus=1")
    admin.book(user="alice", gpus=["n1:0"], duration_s="1h", note="A seminar")
    admin.add_template("greet", parameters=[{"name": "who"}], job={"command": ["echo", "{{who}}"]})
    (tools := console.folder / "tools").mkdir()
    (tools / "motto").write_text("measure twice\n")
    alice.publish("tools", tools, "1.0")
    chore = admin.import_history(write_sacct(console.folder / "old.sacct", 40), "old-cluster")
    until(lambda: admin.chore(chore.id).state == "completed")
    _run_jobs(alice)
    _mirror_a_cluster(console)
    until(lambda: b"staged" in b"".join(admin.export_history(pool="default")) and alice.notices().count)


def _run_jobs(alice: Client) -> None:
    table = {"digest": alice.upload(io.BytesIO(bytes(range(256)))).digest, "path": "table"}
    steps = [{"name": "first", "job": {"command": ["true"]}}]
    steps.append({"name": "second", "job": {"command": ["true"]}, "after": ["first"]})
    alice.wait_for_workflow(alice.submit_workflow("pair", steps).id, 60)
    resuming = {"script": '[ "$GRID_RESUMED" ] || { echo 1 >state; exit 85; }; cat state; exit 3'}
    for options in (
        {"name": "long output", "command": ["seq", "20000"], "project": "physics"},
        {
            "name": "array ✓",
            "script": r"printf '\0\377%s' $GRID_TASK_INDEX; [ $GRID_TASK_INDEX != 1 ]",
            "task_count": 3,
        },
        {"name": "on a GPU", "command": ["true"], "gpus": 1, "attributes": {"Model": '"small"'}},
        {"name": "checkpointed", **resuming, "checkpoint": {"files": ["state"], "exit_code": 85}},
        {"name": "staged", "script": "cat table $GRID_PACKAGE_TOOLS/motto >both", "outputs": ["both"]}
        | {"inputs": [table], "packages": ["tools"]},
    ):
        alice.wait(alice.submit(**options).id, 60)
    alice.submit(["true"], name="held", hold=True, task_count=1000)
    running = alice.submit(["sleep", "600"], name="running")
    until(lambda: alice.job(running.id).state == "running")


def _mirror_a_cluster(console: Console) -> None:
    """Speaks as a bridge does, so that making the folder needs no Slurm."""
    console.admin.add_pool("cluster", kind="slurm")
    headers = {"Authorization": f"Bearer {'b' * 40}", protocol.VERSION_HEADER: str(protocol.VERSION)}
    with console.http() as http:

        def post(route, **body):
            return http.post(f"/{protocol.BRIDGE_PATH}/{route}", headers=headers, **body).raise_for_status().content

        post("join/slurm", json={"name": "front", "token": console.admin.create_join_token("cluster").token})
        welcome = post("hello", content=msgspec.msgpack.encode(wire.Hello("first", False, "root", "1")))
        session = msgspec.msgpack.decode(welcome, type=wire.Welcome).session
        job = wire.JobNews("7", wire.JobFacts("carol", 1_700_000_000), (wire.Tasks("0", "queued"),))
        nodes = wire.Report(session, 1, wire.NODES, nodes=[wire.NodeFacts("c1", "idle", 4, 8192)])
        for report in (nodes, wire.Report(session, 2, "queue", jobs=[job])):
            post("report", content=msgspec.msgpack.encode(report))


def _leave_out_this_machine(console: Console) -> None:
    with contextlib.closing(sqlite3.connect(console.data / "db.sqlite3", isolation_level=None)) as database:
        database.execute("UPDATE pools_lease SET holder = ''")
        database.execute("UPDATE pools_node SET cpu_model = '', incarnation = 'spool:boot' WHERE name = 'n1'")
        database.execute("VACUUM")
        text = "\n".join(database.iterdump())
    for private in (console.folder, Path.cwd(), sys.prefix, f"'{socket.gethostname()}"):
        assert str(private) not in text, private


def _anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make(target: Path) -> None:
    with Console("--no-agent", env=ON_SQLITE) as console:
        _furnish(console)
        said = answers(console)
        console.up.stop(signal.SIGTERM)
        _leave_out_this_machine(console)
        console.run("gridconsole", "backup", "backup.tar", check=True)
        target.mkdir(parents=True)
        (target / "backup.tar.xz").write_bytes(lzma.compress((console.folder / "backup.tar").read_bytes()))
        (target / "answers.json").write_text(json.dumps(said, indent=1) + "\n")
        with tarfile.open(target / "data.tar.xz", "w:xz") as tar:
            for name in ("db.sqlite3", "files", "secret-key", "public-url", "gridconsole.toml"):
                tar.add(console.data / name, name, filter=_anonymous)


if __name__ == "__main__":
    make(FOLDER / sys.argv[1])
