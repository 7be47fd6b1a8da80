"""Exchanging a join token for this node's own credential."""

import hashlib
import json
import logging
import os
import random
import secrets
import time
from http import HTTPStatus

from gridagent.config import CREDENTIAL_FILE, Membership, Refused
from gridagent.console import Console, Unreachable
from gridagent.durable import remembered, write_durably
from gridconsole import protocol

_POLL_S = 2.0
log = logging.getLogger(__name__)


def enrol(config: Membership, console: Console, join_token: str | None, path: str = protocol.JOIN_PATH) -> str:
    """Gives `console` a credential, and returns the node's name. With a token, a revoked node asks to join again."""
    joined = config.state_dir / CREDENTIAL_FILE
    if joined.exists():
        saved = json.loads(joined.read_text())
        console.credential = saved["credential"]
        if not (join_token and _is_revoked(console, path, saved["name"])):
            # A service brings the same token to every start, which is nothing to warn of.
            if join_token and saved.get("token_digest") != _digest_of(join_token):
                log.warning(
                    "This machine has already joined as %s, and keeps that name and pool. To change them, revoke it "
                    "in the console first, or use another --state-dir.",
                    saved["name"],
                )
            return str(saved["name"])
    if not join_token:
        raise Refused("This machine has not joined yet. Set GRID_JOIN_TOKEN to a token from the console's Nodes page.")
    # The node invents its credential and saves it before asking, so a join that is cut short can simply be repeated.
    proposed = config.state_dir / "proposed-credential"
    console.credential = remembered(proposed, secrets.token_urlsafe(32))
    _join(console, path, config.name, join_token)
    saved = {"name": config.name, "credential": console.credential, "token_digest": _digest_of(join_token)}
    write_durably(joined, json.dumps(saved))
    proposed.unlink()
    return config.name


def _digest_of(token: str) -> str:
    return hashlib.sha256(os.fsencode(token)).hexdigest()


def _ask(console: Console, path: str, name: str, token: str) -> tuple[int, str]:
    body = json.dumps({"name": name, "token": token}).encode()
    status, answer = console.call("POST", path, body)
    return status, str(answer.get("detail"))


def _is_revoked(console: Console, path: str, name: str) -> bool:
    try:
        return _ask(console, path, name, token="")[0] == HTTPStatus.FORBIDDEN
    except Unreachable:
        return False


def _join(console: Console, path: str, name: str, token: str) -> None:
    last_said = ""
    while True:
        try:
            status, detail = _ask(console, path, name, token)
        except Unreachable as error:
            status, detail = HTTPStatus.ACCEPTED, f"Cannot reach {console.url} ({error}); still trying."
        if status == HTTPStatus.OK:
            return
        if status != HTTPStatus.ACCEPTED:
            raise Refused(detail)
        if detail != last_said:
            log.warning("%s", last_said := detail)
        time.sleep(_POLL_S * random.uniform(0.75, 1.25))  # A whole rack may have been wiped at once.
