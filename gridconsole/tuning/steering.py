"""A pool tuning itself.

A step reads and measures outside any transaction, since on SQLite one would hold up the controllers. It then writes
in a short one, unless someone has changed what it read.
"""

import contextlib
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import transaction
from django.utils.text import capfirst

from gridconsole.accounts import audit
from gridconsole.formats.text import counted
from gridconsole.jobs.queue_limits import queue_named
from gridconsole.ledger import chores, sources
from gridconsole.ledger.models import Chore
from gridconsole.policy import services as policies
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.history import version_before, version_in_force
from gridconsole.policy.locking import lock_pool
from gridconsole.policy.requests import Saving
from gridconsole.pools.models import Pool
from gridconsole.tuning import stranding, watching
from gridconsole.tuning.adjustments import Kind
from gridconsole.tuning.findings import Finding, Findings
from gridconsole.tuning.models import SelfTuning, Trial
from gridconsole.tuning.requests import SearchPlan
from gridconsole.tuning.watching import Waits

AUTHOR = "self-tuning (automatic)"
SEARCH = "search"  # A kind of chore.
_SHORTEN_TIME: set[Kind] = {"short_queue", "development_limits", "default_time"}
_LONGEST_NOTE = 200
State = Trial.State


class _Overtaken(Exception):
    """By an admin or by another worker. The next step looks again."""


def step(pool: Pool, now: datetime) -> None:
    with contextlib.suppress(_Overtaken):
        if tuning := SelfTuning.objects.filter(pool=pool, enabled=True).first():
            _Step(tuning, now).take()


def end(trial: Trial, state: State, remark: str, now: datetime) -> None:
    trial.state, trial.remark, trial.ended_at = state, remark, now
    trial.save()
    audit.record(AUTHOR, "ended a trial", "self-tuning", trial.pool, f"version {trial.version}, {state.label.lower()}")


class _Step:
    def __init__(self, tuning: SelfTuning, now: datetime) -> None:
        self._tuning, self._pool, self._bounds, self._now = tuning, tuning.pool, tuning.bounds, now
        self._current = version_in_force(self._pool)

    def take(self) -> None:
        if trial := self._pool.trials.filter(ended_at=None).first():
            self._watch(trial)
        elif search := self._tuning.search:
            self._act_on(search)
        elif not self._removed_closed_queue() and self._is_due():
            plan = self._plan().model_dump(mode="json")
            with self._writing():
                self._tuning.search = chores.start(SEARCH, sources.of_pool(self._pool), None, plan)
                self._tuning.searched_at = self._now

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with transaction.atomic():
            lock_pool(self._pool.id)
            is_as_read = SelfTuning.objects.filter(pool=self._pool, revision=self._tuning.revision).exists()
            if not is_as_read or self._pool.policy_versions.filter(number__gt=self._current.number).exists():
                raise _Overtaken
            yield
            self._tuning.revision += 1
            self._tuning.save()

    def _is_due(self) -> bool:
        last = self._tuning.searched_at
        return last is None or self._now >= last + timedelta(seconds=self._bounds.every_s)

    def _plan(self) -> SearchPlan:
        """It bars what was rolled back, and what has since been undone or altered, which is an admin's wish."""
        document = self._current.document
        barred = {
            each.adjustment.subject
            for each in self._pool.trials.all()
            if each.undone_in or each.adjustment.applied_to(document) != document
        }
        return SearchPlan(bounds=self._bounds, barred=sorted(barred))

    def _act_on(self, search: Chore) -> None:
        if not search.is_over:
            return
        compared = self._now - timedelta(seconds=self._bounds.trial_s), self._now
        before = watching.measure(self._pool, *compared, compared)
        chosen, outcome = self._choice(search, before)
        with self._writing():
            self._tuning.search, self._tuning.outcome = None, outcome
            if chosen:
                self._begin(chosen, before)

    def _choice(self, search: Chore, before: Waits) -> tuple[Finding | None, str]:
        """The best change that may be tried, and what to say of the search."""
        if search.state != Chore.State.COMPLETED:
            return None, f"The search failed. {search.problem}" if search.problem else "The search was cancelled."
        found, obstacles = Findings.model_validate(search.result), list[str]()
        if not found.recommendations:
            return None, found.summary
        if found.policy_version != self._current.number:
            return None, "Nothing was changed, since the policy was edited during the search."
        if before.jobs < watching.LEAST_JOBS:
            few = counted(before.jobs, "recent job")
            return None, f"Nothing was changed: a trial is judged against {watching.LEAST_JOBS} or more, not {few}."
        for finding in found.recommendations:
            if not (obstacle := self._obstacle(finding)):
                return finding, " ".join([*obstacles, f"It led to a trial of “{finding.title}”."])
            obstacles.append(f"“{finding.title}” was passed over, since {obstacle}.")
        return None, " ".join(obstacles)

    def _obstacle(self, finding: Finding) -> str:
        assert finding.adjustment and finding.effect
        if not self._plan().allows(finding.adjustment):
            return "it is outside the bounds, or was tried before"
        earlier = (each.effect for each in finding.tried if each.title == finding.title)
        if any(each and each.cut_short for each in (finding.effect, *earlier)):
            return "it would kill jobs whose owners have not been told to ask for their time"
        unsure = "there was no time to check every waiting job against it"
        return stranding.danger(self._pool, finding.adjustment.applied_to(self._current.document), if_unsure=unsure)

    def _begin(self, finding: Finding, before: Waits) -> None:
        assert finding.adjustment
        note = f"Automatic trial: {finding.title}. In a replay: {finding.summary}"
        Trial.objects.create(
            pool=self._pool,
            stored_adjustment=finding.adjustment.model_dump(mode="json"),
            expected=finding.summary,
            version=self._save(finding.adjustment.applied_to(self._current.document), note),
            started_at=self._now,
            due_at=self._now + timedelta(seconds=self._bounds.trial_s),
            before=before._asdict(),
        )

    def _watch(self, trial: Trial) -> None:
        if self._current.number != trial.version:
            remark = f"{self._current.author} saved version {self._current.number}, which is left as it is."
            with self._writing():
                end(trial, State.SUPERSEDED, remark, self._now)
            return
        compared = trial.started_at - (trial.due_at - trial.started_at), trial.started_at
        before, after = Waits(**trial.before), watching.measure(self._pool, trial.started_at, self._now, compared)
        is_due, has_enough = self._now >= trial.due_at, after.jobs >= watching.LEAST_JOBS
        trial.after, shortens_time = after._asdict(), trial.adjustment.kind in _SHORTEN_TIME
        if worse := trial.worsening or watching.worsening(
            before, after, self._bounds.tolerance_percent, is_final=is_due and has_enough, shortens_time=shortens_time
        ):
            self._roll_back(trial, worse)
            return
        with self._writing():
            if is_due and has_enough:
                end(trial, State.KEPT, watching.comparison(before, after), self._now)
            else:
                trial.remark = f"It goes on until {watching.LEAST_JOBS} jobs have come." if is_due else ""
                trial.save()

    def _roll_back(self, trial: Trial, worse: str) -> None:
        document = stranding.undone(self._current.document, self._before(trial))
        danger, trial.worsening = stranding.danger(self._pool, document), worse
        with self._writing():
            if danger:
                trial.remark = f"It is to be rolled back, since {worse}. That has to wait, since {danger}."
                trial.save()
            else:
                trial.undone_in = self._save(document, f"Automatic rollback of version {trial.version}: {worse}.")
                end(trial, State.ROLLED_BACK, f"{capfirst(worse)}.", self._now)

    def _removed_closed_queue(self) -> bool:
        """The one that a rollback left for its jobs, once they are done, unless anything has been saved since."""
        document, trial = self._current.document, self._pool.trials.filter(undone_in=self._current.number).first()
        if not (trial and document.queues):
            return False
        *others, last = document.queues
        if queue_named(self._before(trial), last.name) or stranding.is_in_use(self._pool, last.name):
            return False
        note = f"Automatic removal of queue {last.name}, which the rollback closed and is now empty."
        with self._writing():
            self._save(document.model_copy(update={"queues": others}), note)
        return True

    def _before(self, trial: Trial) -> PolicyDocument:
        return version_before(self._pool, trial.version).document

    def _save(self, document: PolicyDocument, note: str) -> int:
        note = note if len(note) <= _LONGEST_NOTE else note[: _LONGEST_NOTE - 1] + "…"
        return policies.replace(AUTHOR, self._pool, document, Saving(version=self._current.number, note=note)).number
