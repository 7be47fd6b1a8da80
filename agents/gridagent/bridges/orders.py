"""Carrying out the console's orders in turn. A submission is begun at most once, however often it is delivered."""

import itertools
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from gridagent.bridges.adapter import Adapter, clean
from gridagent.bridges.job_folder import JobFolder
from gridagent.bridges.polling import Poller, QueuePoller
from gridagent.bridges.programs import Failed, Unanswered, account_named
from gridagent.bridges.session import Over, Session
from gridagent.config import BridgeConfig, Refused
from gridagent.durable import write_durably
from gridconsole.bridge_protocol import NODES, Act, AnyOrder, Asking, Outcome, Submit

READ_ONLY = "The bridge was started without --allow-control, so it only looks."
_SHOWN_WITHIN_S = 1.5  # An order is answered once its effect has been reported, unless that is slow.
_JOURNAL_KEPT_S = 30 * 86_400
log = logging.getLogger(__name__)


class Executor:
    def __init__(
        self,
        session: Session,
        adapter: Adapter,
        poller_of: Callable[[str], Poller],
        journal: Path,
        config: BridgeConfig,
    ) -> None:
        self._session, self._adapter, self._poller_of, self._journal = session, adapter, poller_of, journal
        self._allows_control, self._timeout_s = config.allow_control, config.timeout
        for entry in journal.glob("gridconsole-*"):
            if time.time() - entry.stat().st_mtime > _JOURNAL_KEPT_S:
                entry.unlink()

    def run(self) -> None:
        outcomes: list[Outcome] = []
        while True:
            orders = self._session.call("orders", Asking(self._session.id, outcomes), list[AnyOrder])
            outcomes, touched = [], set[str]()
            for _, group in itertools.groupby(orders, _kinship):
                alike = list(group)
                outcomes += (done := self._carry_out(alike))
                touched.add(alike[0].source if isinstance(alike[0], Act) else done[0].source or NODES)
            for source in touched if self._allows_control else ():
                self._poller_of(source).refresh(_SHOWN_WITHIN_S if len(orders) == 1 else 0)

    def _carry_out(self, orders: Sequence[AnyOrder]) -> list[Outcome]:
        first = orders[0]
        try:
            if not self._allows_control:
                raise Failed(READ_ONLY)
            if isinstance(first, Submit):
                outcome = self._submit_once(first)
                if outcome.key and isinstance(poller := self._poller_of(outcome.source), QueuePoller):
                    poller.expect(outcome.key, first.job.indices or "0")
                return [outcome]
            if isinstance(first, Act):
                acts = [each for each in orders if isinstance(each, Act)]
                self._adapter.act(acts, account_named(first.account) if first.account else None)
                if first.indices and isinstance(poller := self._poller_of(first.source), QueuePoller):
                    poller.expect_cancelled(first.key, first.indices)
            else:
                self._adapter.change(first)
        except Failed as error:
            if orders[1:] and not isinstance(error, Unanswered):  # To find which of them it was about.
                return [outcome for each in orders for outcome in self._carry_out([each])]
            return [_failure(each, error) for each in orders]
        except (Over, Refused):
            raise
        except Exception as error:  # Or it would be delivered again, and end each bridge in turn.
            return [_surprise(each, error) for each in orders]
        return [Outcome(each.id, "done") for each in orders]

    def _submit_once(self, order: Submit) -> Outcome:
        entry = self._journal / order.tag
        if entry.exists():
            return msgspec.structs.replace(msgspec.json.decode(entry.read_bytes(), type=Outcome), order=order.id)
        folder = JobFolder(account_named(order.account), order.job, order.tag, self._timeout_s)
        folder.prepare(self._session.fetch)
        self._note(entry, Outcome(order.id, "uncertain", "The bridge stopped while it was submitting the job."))
        try:
            source, key = self._adapter.submit(order, folder)
        except Failed as error:
            outcome = _failure(order, error)
        except Exception as error:
            outcome = _surprise(order, error)
        else:
            outcome = Outcome(order.id, "done", source=source, key=key)
        self._note(entry, outcome)
        if outcome.state == "refused":
            folder.discard()
        return outcome

    @staticmethod
    def _note(entry: Path, outcome: Outcome) -> None:
        write_durably(entry, msgspec.json.encode(outcome).decode())


def _kinship(order: AnyOrder) -> object:
    """Neighbours that share it go to the scheduler as one request."""
    if isinstance(order, Act) and not order.indices:
        return order.action, order.source, order.account, order.actor
    return order.id


def _surprise(order: AnyOrder, error: Exception) -> Outcome:
    log.error("Order %s went wrong.", order.id, exc_info=error)
    return _failure(order, Unanswered(f"The bridge met an error ({error!r})."))


def _failure(order: AnyOrder, error: Failed) -> Outcome:
    return Outcome(order.id, "uncertain" if isinstance(error, Unanswered) else "refused", clean(str(error), 1000))
