from collections.abc import Iterable
from functools import cached_property
from typing import Any

import django_tables2 as tables
from django.db.models import Count
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.formats.text import counted, one_line
from gridconsole.jobs.estimates import Outlook, outlooks
from gridconsole.jobs.models import Attempt, Job
from gridconsole.jobs.queries import summary_for
from gridconsole.jobs.waiting import explain_each_to, explains_later, is_waiting
from gridconsole.scheduler.findings import Explanation
from gridconsole.ui.tables import NOT_ON_PHONES, NUMBER, WIDE, MomentColumn, Table
from gridconsole.ui.tags import duration, progress, size, state

_TICK_ALL = format_html('<input type="checkbox" id="tick-all" aria-label="{}">', "Tick all on this page")


class JobTable(Table):
    tick = tables.Column(_TICK_ALL, orderable=False, empty_values=(), attrs={"cell": {"class": "tick"}})
    id = tables.Column("Job", linkify=lambda record: reverse("job", args=[record.id]), attrs=NUMBER)
    name = tables.Column(empty_values=(), attrs=WIDE)
    outside_id = tables.Column("Id there", orderable=False, default="", attrs=NUMBER)
    owner = tables.Column(
        accessor="owner_name", verbose_name="Owner", order_by=("owner__username", "account"), attrs=NOT_ON_PHONES
    )
    pool = tables.Column(order_by="pool__name", attrs=NOT_ON_PHONES)
    queue = tables.Column(
        linkify=lambda value: reverse("jobs", query={"scope": "all", "queue": value}) if value else None,
        attrs=NOT_ON_PHONES,
    )
    state = tables.Column()
    task_count = tables.Column("Tasks done")
    cpus = tables.Column("Each task asks")
    submitted_at = MomentColumn("Submitted")
    run_s = tables.Column("Ran", orderable=False, attrs=NUMBER)

    def __init__(self, rows: Iterable[Job], viewer: User, **options: Any) -> None:
        super().__init__(rows, **options)
        self.columns.hide("outside_id")
        self.viewer = viewer
        self._explanations: dict[int, Explanation] = {}
        self._outlooks: dict[int, Outlook] = {}

    def explain_waiting(self, request: HttpRequest) -> None:
        jobs = [row.record for row in self.paginated_rows]
        if any(job.outside_id for job in jobs):
            self.columns.show("outside_id")
        if explains_later(request, {job.pool_id for job in jobs if is_waiting(job)}):
            return
        self._explanations = explain_each_to(self.viewer, jobs)
        in_line = {job_id for job_id, why in self._explanations.items() if not why.needs_action}
        self._outlooks = outlooks([job for job in jobs if job.id in in_line or job.deadline])

    @cached_property
    def _suspended_tasks(self) -> dict[int, int]:
        """By job."""
        running = [row.record.id for row in self.paginated_rows if row.record.running]
        paused = Attempt.objects.filter(job__in=running, state=Attempt.State.RUNNING).exclude(suspension="")
        return dict(paused.values_list("job").annotate(Count("id")).order_by())

    def render_tick(self, record: Job) -> str:
        if not allowed(self.viewer, Action.MANAGE_JOB, record.owner_id, record.pool_id):
            return ""
        return format_html(
            '<input type="checkbox" id="tick-{0}" name="ids" value="{0}" aria-label="Job {0}">', record.id
        )

    def render_name(self, record: Job) -> str:
        url, summary = reverse("job", args=[record.id]), summary_for(self.viewer, record) or ""
        link = '<a class="plain" tabindex="-1" href="{}"><span>{}</span><code>{}</code>{}</a>'
        return format_html(link, url, record.name, summary, self._why(record))

    def render_state(self, record: Job) -> str:
        if record.pending_action:
            return format_html('{} <span class="quiet">{} pending</span>', state(record.state), record.pending_action)
        suspended = self._suspended_tasks.get(record.id, 0)
        if suspended and suspended < record.running:
            return format_html('{} <span class="quiet">{} suspended</span>', state(record.state), f"{suspended:,}")
        return state("suspended" if suspended and record.state == Job.State.RUNNING else record.state)

    def render_task_count(self, record: Job) -> str:
        if record.task_count == 1:
            return ""
        done = f"{record.completed:,} of {record.task_count:,}" + (
            f", {record.failed:,} failed" if record.failed else ""
        )
        return format_html('<span class="measure">{}{}</span>', progress(record.counts), done)

    def render_cpus(self, record: Job) -> str:
        gpus = record.gpus and counted(record.gpus, "optional GPU" if record.gpus_optional else "GPU")
        asks = [counted(record.cpus, "core"), size(record.memory_mb), gpus or "", duration(record.time_limit_s)]
        asks[0] = "whole node" if record.exclusive else asks[0]
        nodes = f"{record.nodes:,} \N{MULTIPLICATION SIGN} " if record.nodes > 1 else ""
        return nodes + ", ".join(filter(None, asks))

    def _why(self, record: Job) -> str:
        why, outlook = self._explanations.get(record.id), self._outlooks.get(record.id, Outlook())
        needs_action = bool(why and why.needs_action)
        when = f"{outlook.in_brief}." if outlook.in_brief and not (needs_action or record.running) else ""
        if not (text := " ".join(filter(None, (outlook.deadline_warning, when, one_line(why.summary) if why else "")))):
            return ""
        style = "why needs-action" if needs_action or outlook.deadline_warning else "why"
        return format_html('<small class="{0}" title="{1}">{1}</small>', style, text)

    def render_run_s(self, value: float) -> str:
        return duration(value)
