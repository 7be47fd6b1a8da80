"""All that can be checked of a workflow without the database, and the job that each step becomes."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pydantic

from gridconsole.formats.indices import first_missing, parse_indices
from gridconsole.formats.jobfiles.graph import RunBudget, may_be_skipped, order_of
from gridconsole.formats.jobfiles.reading import JobFileError
from gridconsole.jobs.requests import JobRequest
from gridconsole.jobs.staging_requests import After
from gridconsole.ui.refusals import Refusal
from gridconsole.workflows.requests import AfterStep, StepRequest, WorkflowRequest


@dataclass
class Planned:
    name: str
    job: JobRequest  # Without what it has from other steps, which have no ids yet.
    after: list[AfterStep]
    part_of: str
    stage: int
    runs: list[range]

    @property
    def could_start_first(self) -> bool:
        return not self.after or (self.job.after_any and bool(self.job.after))

    def request(self, ids: Mapping[str, int]) -> JobRequest:
        after = [After(job=ids[each.step], when=each.when, by_task=each.by_task, task=each.task) for each in self.after]
        part_of = ids[self.part_of] if self.part_of else self.job.part_of
        return self.job.model_copy(update={"after": [*self.job.after, *after], "part_of": part_of})


@contextlib.contextmanager
def blaming(step: str) -> Iterator[None]:
    """Names the step in a refusal, as `steps.align.cpus`."""
    try:
        try:
            yield
        except pydantic.ValidationError as error:
            raise Refusal.from_pydantic(error.errors()) from None
    except Refusal as refusal:
        problems = {f"steps.{step}" + (field and f".{field}"): text for field, text in refusal.problems.items()}
        raise Refusal(problems, refusal.status) from None


def plan(request: WorkflowRequest) -> list[Planned]:
    """Each step comes after those that it needs."""
    try:
        return _in_order(request)
    except JobFileError as error:
        raise Refusal({"steps": str(error)}) from None


def _in_order(request: WorkflowRequest) -> list[Planned]:
    needs = [[each.step for each in step.after] + [step.part_of] * bool(step.part_of) for step in request.steps]
    order, budget = order_of([step.name for step in request.steps], needs), RunBudget()
    planned: dict[str, Planned] = {}
    optional: set[str] = set()
    for step in (request.steps[position] for position in order):
        with blaming(step.name):
            job = (this := _planned(step, planned, budget)).job
        if may_be_skipped([(each.step, each.when) for each in step.after], job.after_any, optional):
            job.cancel_if_stranded |= "cancel_if_stranded" not in step.job
            optional.add(step.name)
        planned[step.name] = this
    return list(planned.values())


def _planned(step: StepRequest, earlier: Mapping[str, Planned], budget: RunBudget) -> Planned:
    job = JobRequest.model_validate({**step.job, "name": step.job.get("name") or step.name})
    runs = parse_indices(job.indices) if job.indices else [range(job.task_count)]
    budget.spend(runs, 1 + sum(each.by_task for each in step.after))
    for position, after in enumerate(step.after):
        if after.by_task and after.task is not None:
            raise Refusal({f"after.{position}": "give by_task or task, not both"})
        needed = runs if after.by_task else [] if after.task is None else [range(after.task, after.task + 1)]
        if (missing := first_missing(needed, earlier[after.step].runs)) is not None:
            raise Refusal({f"after.{position}": f"step {after.step} has no task {missing} to wait for"})
    stage = max((earlier[each.step].stage + 1 for each in step.after), default=0)
    return Planned(step.name, job, step.after, step.part_of, stage, runs)


def ends_worth_a_mail(request: WorkflowRequest, steps: list[Planned]) -> list[str] | None:
    """What any step asks for is asked of the whole. It takes every step to ask for silence."""
    if request.notify is not None:
        return list(request.notify)
    asked: list[str] = sorted({end for step in steps for end in step.job.notify or ()})
    return asked if asked or all(step.job.notify is not None for step in steps) else None
