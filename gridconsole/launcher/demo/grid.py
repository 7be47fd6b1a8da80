"""What the demo's grid is made of. It is set up once, and a visitor's changes to it last."""

import sys
from typing import NamedTuple

from django.db import transaction

from gridagent.config import CREDENTIAL_FILE
from gridconsole.accounts import projects
from gridconsole.accounts.models import User
from gridconsole.accounts.requests import NewProject, NewToken, NewUser
from gridconsole.accounts.services import COMMAND_LINE, add_user
from gridconsole.accounts.tokens import create_token, user_with_token
from gridconsole.client.settings import Login
from gridconsole.datadir import DataDir
from gridconsole.launcher import this_machine
from gridconsole.launcher.address import Address
from gridconsole.launcher.children import Child
from gridconsole.launcher.demo import past
from gridconsole.launcher.demo.workload import LAB_POOL, USERS
from gridconsole.launcher.setup import FIRST_POOL
from gridconsole.policy import services as policies
from gridconsole.policy.requests import PolicyChange
from gridconsole.pools import node_actions
from gridconsole.pools.enrolment import issue_join_token
from gridconsole.pools.models import Node, Pool
from gridconsole.pools.requests import DeclarePower, LabelNodes, NewJoinToken, NewPool
from gridconsole.pools.services import add_pool, find_pool, pool_for


class Machine(NamedTuple):
    pool: str
    cpus: int
    gpus: int
    labels: dict[str, str]
    watts: tuple[int, int]  # Idle and busy. They are declared, since all would measure the one real processor.


MACHINES = {
    "cpu01": Machine(FIRST_POOL, 8, 0, {"Rack": '"a1"'}, (90, 320)),
    "cpu02": Machine(FIRST_POOL, 8, 0, {"Rack": '"b1"', "FastScratch": "true"}, (90, 320)),
    "gpu01": Machine(FIRST_POOL, 12, 4, {"Rack": '"a1"', "FastScratch": "true"}, (220, 1400)),
    "gpu02": Machine(FIRST_POOL, 12, 4, {"Rack": '"b1"', "FastScratch": "true"}, (220, 1400)),
    "lab01": Machine(LAB_POOL, 4, 1, {"Room": '"201"'}, (60, 400)),
    "lab02": Machine(LAB_POOL, 4, 0, {"Room": '"202"'}, (40, 150)),
}
_WITH_FAULTY_GPUS = "gpu02"
_MEMORY_MB_PER_CORE = 4096
_PROJECTS = [
    NewProject(name="simulation", members=["physics", "climate"], field_of_study="Physical sciences"),
    NewProject(name="imaging", members=["vision"], field_of_study="Machine learning", allocation_units=100_000),
    NewProject(name="sequencing", members=["genomics"], field_of_study="Biology"),
]
_POLICY = {
    "note": "The demo's queues, and cores kept for GPU jobs",
    "queues": [
        {"name": "short", "max_time_s": "10m", "priority": 10},
        {"name": "long", "max_time_s": "1d", "default_time_s": "1h", "max_running_per_user": 8},
    ],
    "reservations": [{"name": "Cores for GPU jobs", "cpus_per_gpu": 2, "memory_mb_per_gpu": "4G"}],
    "half_life_s": "1h",
}


@transaction.atomic
def furnish() -> None:
    if User.objects.filter(username__in=USERS).exists():
        return
    admin = this_machine.first_admin()
    for name in USERS:
        add_user(COMMAND_LINE, NewUser(name=name))
    for project in _PROJECTS:
        projects.add_project(admin, project)
    add_pool(COMMAND_LINE, NewPool(name=LAB_POOL))
    policies.change(admin, pool := find_pool(FIRST_POOL), PolicyChange.checked(**_POLICY))
    past.add_node_with_faulty_gpus(_WITH_FAULTY_GPUS, pool, MACHINES[_WITH_FAULTY_GPUS].gpus)


def agents(data: DataDir, address: Address) -> dict[str, Child]:
    """By node name. One that a visitor has revoked or retired stays away."""
    children = {}
    for name, machine in MACHINES.items():
        node, folder, token = Node.objects.filter(name=name).first(), data.demo / name, None
        if node and node.revoked:
            continue
        if node is None or not (folder / CREDENTIAL_FILE).exists():
            pool = node.pool if node else Pool.objects.filter(name=machine.pool).first() or pool_for(None)
            token = issue_join_token(COMMAND_LINE, pool, NewJoinToken(node_name=name, expires_in_s=600))[1]
        # Without a folder of its own, it would run the checks of a real node on this machine.
        (checks := data.demo / "checks").mkdir(parents=True, exist_ok=True)
        size = f"--cpus={machine.cpus}", f"--memory-mb={machine.cpus * _MEMORY_MB_PER_CORE}"
        options = *size, f"--simulate-gpus={machine.gpus}", f"--check-dir={checks}"
        children[name] = this_machine.local_agent(f"The agent of {name}", address, name, folder, token, options)
    return children


def describe_new_nodes() -> None:
    admin = this_machine.first_admin()
    for node in Node.objects.filter(name__in=MACHINES, labels={}, idle_power_w=None):
        machine = MACHINES[node.name]
        node_actions.act(admin, LabelNodes(nodes=node.name, labels=machine.labels))
        node_actions.act(
            admin, DeclarePower(nodes=node.name, idle_power_w=machine.watts[0], busy_power_w=machine.watts[1])
        )


def add_history() -> None:
    """Once the nodes have joined, since it is played out on them."""
    founded = User.objects.earliest("created_at").created_at
    for pool in Pool.objects.filter(name=FIRST_POOL):
        past.add_history(pool, until=founded.timestamp())


def submitter(data: DataDir, address: Address) -> Child:
    """The process that submits the users' jobs, each with that user's own token."""
    for user in User.objects.filter(username__in=USERS, is_active=True):
        saved = Login.read(path := data.demo / f"{user}.json")
        is_good = saved and user_with_token(saved.token)
        token = saved.token if saved and is_good else create_token(user, NewToken(label="demo jobs"), COMMAND_LINE)[1]
        Login(address.local_url, token, address.tls_cert).write(path)
    command = [sys.executable, "-P", "-m", "gridconsole.launcher.demo.workload", str(data.demo)]
    return Child("The demo's job submitter", command, this_machine.client_environment(address))
