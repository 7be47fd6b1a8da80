"""Waiting for an import, a replay or a search."""

import time

from gridconsole.client.api import Client
from gridconsole.client.commands.display import tell
from gridconsole.client.errors import GridError, Unreachable
from gridconsole.client.history import Chore
from gridconsole.client.transfers import Patience

_POLL_S = 0.5
_TELL_EVERY_S = 2.0


def follow(client: Client, chore_id: int) -> Chore:
    """Waits until it has completed, and raises if it ends otherwise. Ctrl-C cancels it."""
    if (chore := wait_for(client, chore_id)).state != "completed":
        raise GridError(chore.problem or "It was cancelled.")
    return chore


def wait_for(client: Client, chore_id: int) -> Chore:
    try:
        return _until_over(client, chore_id)
    except KeyboardInterrupt:
        return client.cancel_chore(chore_id)


def _until_over(client: Client, chore_id: int) -> Chore:
    patience, pause_s, told, told_at = Patience(tell), 0.03, "", time.monotonic()
    while True:
        try:
            chore = client.chore(chore_id)
        except Unreachable as error:
            patience.wait_or_raise(error)
            continue
        if chore.ended_at:
            return chore
        news = "Waiting for a worker." if chore.state == "queued" else f"{chore.progress:4.0%}  {chore.step}"
        if news != told and time.monotonic() - told_at >= _TELL_EVERY_S:
            tell(news)
            told, told_at = news, time.monotonic()
        time.sleep(pause_s)
        patience.tries, pause_s = 0, min(_POLL_S, 1.5 * pause_s)
