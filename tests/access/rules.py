"""Reads rules.txt."""

import json
import re
from pathlib import Path
from string import Template
from typing import NamedTuple

PEOPLE = ("owner", "other", "operator", "admin")
MACHINES = {"node": "n1", "other-node": "n2", "bridge": "front", "newcomer": "new"}
VISITORS = ("anonymous", *PEOPLE, *MACHINES)
# What a role that is limited to some pools must cover, as a heading says it.
WHOLE_CONSOLE, THE_POOL, ANY_POOL = REACHES = ("", "of the pool", "of any pool")
_LINE = re.compile(r"(?P<methods>[A-Z,]+) +(?P<address>/\S*)(?: (?P<body>[{\"].*?))?(?: -> (?P<status>\d+))?")


class Rule(NamedTuple):
    let_in: frozenset
    method: str
    address: str
    body: str
    status: int | None
    reach: str  # One of REACHES.

    @property
    def visitors(self):
        return VISITORS if self.address.startswith("/agent/") else ("anonymous", *PEOPLE, "node")

    def filled(self, names):
        """Its address and its body."""
        address, body = (Template(text).substitute(names) for text in (self.address, self.body))
        return address, json.loads(body) if body else None


def _alternatives(address):
    if not (choice := re.search(r"\(([^()]*)\)", address)):
        return [address]
    each = (address[: choice.start()] + word + address[choice.end() :] for word in choice[1].split("|"))
    return list(dict.fromkeys(plain for text in each for plain in _alternatives(text)))


def _read():
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("["):
            names, _, reach = line[1:].partition("]")
            let_in, reach = frozenset(names.split()), reach.strip()
            assert let_in <= set(VISITORS) and reach in REACHES, line
        elif line and not line.startswith("#"):
            parts = _LINE.fullmatch(line)
            assert parts, line
            status = parts["status"] and int(parts["status"])
            for method in parts["methods"].split(","):
                body = "" if method == "GET" else parts["body"] or ""
                for address in _alternatives(parts["address"]):
                    yield Rule(let_in, method, address, body, status, reach)


HTTP_RULES = [rule for rule in _read() if rule.method != "SOCKET"]
SOCKET_RULES = [rule for rule in _read() if rule.method == "SOCKET"]
