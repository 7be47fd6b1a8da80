"""Why bridged jobs wait, from what their bridge last reported."""

from collections.abc import Mapping, Sequence

import msgspec

from gridconsole import bridge_protocol as wire
from gridconsole.bridges.models import Diagnosis, Order
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Pool
from gridconsole.scheduler.findings import Explanation, Places, Reason


def _plainly(sentence: str, *, needs_action: bool = False) -> Explanation:
    return Explanation(sentence, needs_action, sentence)


def explain(pool: Pool, jobs: Sequence[Job]) -> dict[int, Explanation]:
    sources, keys = {job.outside_source for job in jobs}, {job.diagnosis for job in jobs}
    rows = Diagnosis.objects.filter(pool=pool, source__in=sources, key__in=keys)
    found = {(row.source, row.key): msgspec.convert(row.content, wire.Diagnosis) for row in rows}
    named = {name for each in found.values() for it in (each.suited, *each.findings) if it for name in it.nodes}
    names = dict(pool.nodes.filter(outside_name__in=named).values_list("outside_name", "name")) if named else {}
    unsure = Order.objects.filter(job__in=[job for job in jobs if not job.outside_id], state=Order.State.UNCERTAIN)
    doubts, scheduler = dict(unsure.exclude(tag="").values_list("job_id", "answer")), pool.get_kind_display()

    def why(job: Job) -> Explanation:
        if not job.queued:
            return _plainly("No task is waiting.")
        if job.id in doubts:
            return _plainly(
                f"{scheduler} may have taken it, or not: {doubts[job.id]} The bridge is looking for it, and will not "
                "send it again."
            )
        if not job.outside_id:
            return _plainly(f"It is on its way to {scheduler}.")
        if (diagnosis := found.get((job.outside_source, job.diagnosis))) is None:
            return _plainly(f"{scheduler} has it, and has not said why it waits.")
        return _as_explanation(diagnosis, names)

    return {job.id: why(job) for job in jobs}


def _as_explanation(diagnosis: wire.Diagnosis, names: Mapping[str, str]) -> Explanation:
    def places(finding: wire.Finding | None) -> Places:
        known = [names[each] for each in finding.nodes if each in names] if finding else []
        return Places(known, unnamed=max(0, finding.count - len(known)) if finding else 0)

    return Explanation(
        diagnosis.summary,
        diagnosis.needs_action,
        diagnosis.public_summary or diagnosis.summary,
        node_count=diagnosis.node_count,
        suited=places(diagnosis.suited),
        reasons=[Reason(each.kind, each.text, places(each), each.lasting) for each in diagnosis.findings],
    )
