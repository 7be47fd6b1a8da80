"""What a job's tasks used, beside what it asked for, and so what to ask for next time."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from gridconsole.formats.quantities import exact_duration_s, exact_size_mb, format_duration_s, format_size_mb
from gridconsole.formats.text import counted
from gridconsole.jobs.models import Job
from gridconsole.jobs.suggestions import MARGIN, Needs, Used, needs_of, tasks_of

_LEAST_RUN_S = 2.0  # In less, a task's use of its cores is mostly that of starting up.
_SLACK = 2  # A request is worth lowering once it is this many times what would do.
_UNUSED_PERCENT = 5
_UNUSED_GPU_MB = 100  # An idle card shows a little, and a CUDA context takes more than this.
_STARVED_PERCENT = 30
_OPTIONS = {"cpus": "-c", "memory_mb": "-m", "time_limit_s": "-t", "gpus": "-g"}


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    used: float
    asked: float | None
    text: str


@dataclass(frozen=True)
class Usage:
    task_count: int = 0
    measures: list[Measure] = field(default_factory=list)
    next_time: dict[str, int] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)

    @property
    def options(self) -> str:
        """Those of `grid submit` that would ask for it."""
        return " ".join(f"{_OPTIONS[name]} {text}" for name, text in self.as_typed.items())

    @property
    def as_typed(self) -> dict[str, str]:
        writers = {"memory_mb": _short_size, "time_limit_s": lambda seconds: exact_duration_s(seconds).replace(" ", "")}
        return {name: writers.get(name, str)(amount) for name, amount in self.next_time.items()}


def _short_size(mb: int) -> str:
    return f"{mb}M" if mb % 1024 else f"{mb // 1024}G"


def usage_of(job: Job) -> Usage:
    if not (job.completed or job.failed) or not (tasks := list(tasks_of(job))):
        return Usage()
    measures, needs = {each.name: each for each in _measures(job, tasks)}, needs_of(tasks)
    changes = [*_about_cores(job, measures), *_about_memory(job, measures, needs), *_about_time(job, needs)]
    changes += _about_gpus(job, measures)
    if job.queued or job.running or job.cancelled:  # The tasks that have ended may be the quickest and the smallest.
        changes = [each for each in changes if each[0] in _limits_met(needs)]
    next_time = {name: amount for name, amount, _ in changes if amount is not None}
    if "cpus" in next_time and not job.memory_mb and needs.memory_mb:  # Its share of memory would shrink with them.
        next_time["memory_mb"] = needs.memory_mb
    return Usage(len(tasks), list(measures.values()), next_time, [sentence for _, _, sentence in changes])


def _limits_met(needs: Needs) -> set[str]:
    return {name for name, cut in (("memory_mb", needs.cut_mb), ("time_limit_s", needs.cut_s)) if cut}


def _measures(job: Job, tasks: list[Used]) -> Iterator[Measure]:
    if timed := [each for each in tasks if each.cpu_s is not None and each.run_s >= _LEAST_RUN_S]:
        cores = max((each.cpu_s or 0) / each.run_s for each in timed) / job.nodes
        yield Measure("cpus", "Cores kept busy", cores, job.cpus, f"{cores:.1f} of {job.cpus:,}")
    if (fullest := max(tasks, key=lambda each: each.peak_mb or 0)).peak_mb:
        text = format_size_mb(fullest.peak_mb) + f" of {format_size_mb(fullest.given_mb)}" * bool(fullest.given_mb)
        yield Measure("memory_mb", "Peak memory", fullest.peak_mb, fullest.given_mb or None, text)
    run_s, limit_s = max(each.run_s for each in tasks), job.time_limit_s
    of_limit = f" of {exact_duration_s(limit_s)}" if limit_s else ", with no limit"
    yield Measure("time_limit_s", "Run time", run_s, limit_s, format_duration_s(run_s) + of_limit)
    if busy := [each.gpu_percent for each in tasks if each.gpu_percent is not None]:
        yield Measure("gpu_percent", "GPUs kept busy", max(busy), 100, f"{max(busy):.0f}% of the time")
    if held := [each.peak_gpu_mb for each in tasks if each.peak_gpu_mb is not None]:
        text = format_size_mb(max(held)) + (f" of {exact_size_mb(job.gpu_memory_mb)}" if job.gpu_memory_mb else "")
        yield Measure("gpu_memory_mb", "Peak GPU memory", max(held), job.gpu_memory_mb, text)


Change = tuple[str, int | None, str]  # A field of the request, its better value if one can be named, and why.
Measures = dict[str, Measure]


def _about_cores(job: Job, measures: Measures) -> Iterator[Change]:
    if (found := measures.get("cpus")) and _SLACK * (enough := max(1, round(found.used * MARGIN))) <= job.cpus:
        yield "cpus", enough, f"Ask for {counted(enough, 'core')}: on average it kept {found.used:.1f} busy."


def _about_memory(job: Job, measures: Measures, needs: Needs) -> Iterator[Change]:
    if not (needs.memory_mb and (found := measures.get("memory_mb")) and found.asked):
        return
    ask = f"Ask for {exact_size_mb(needs.memory_mb)} of memory"
    if needs.cut_mb:
        yield "memory_mb", needs.memory_mb, f"{ask}: it ran out, so this is at least double."
    elif found.used * MARGIN > found.asked and needs.memory_mb > found.asked:
        yield "memory_mb", needs.memory_mb, f"{ask}: it came close to its limit."
    elif _SLACK * needs.memory_mb <= found.asked:
        yield "memory_mb", needs.memory_mb, f"{ask}, and it will fit in more places."


def _about_time(job: Job, needs: Needs) -> Iterator[Change]:
    """An attempt that resumed from a checkpoint did only a part of the work."""
    if not needs.time_limit_s or (job.checkpoints and not needs.cut_s):
        return
    ask, limit_s = f"Ask for a time limit of {exact_duration_s(needs.time_limit_s)}", job.time_limit_s
    if needs.cut_s:
        yield "time_limit_s", needs.time_limit_s, f"{ask}: it ran out, so this is at least double."
    elif limit_s and needs.longest_s * MARGIN > limit_s and needs.time_limit_s > limit_s:
        yield "time_limit_s", needs.time_limit_s, f"{ask}: it came close to its limit."
    elif not needs.cut_mb and (_SLACK * needs.time_limit_s <= limit_s if limit_s else needs.longest_s >= 60):
        yield "time_limit_s", needs.time_limit_s, f"{ask}, and it can start in shorter gaps."


def _about_gpus(job: Job, measures: Measures) -> Iterator[Change]:
    if not (busy := measures.get("gpu_percent")):
        return
    held = measures.get("gpu_memory_mb")
    if busy.used < _UNUSED_PERCENT and held and held.used < _UNUSED_GPU_MB:
        yield "gpus", 0, "Ask for no GPU, or check that the program finds it: nothing was put on it."
    elif busy.used < _STARVED_PERCENT:
        cores = measures.get("cpus")
        is_starved = cores and cores.used * MARGIN > job.cpus
        hint = "More cores may keep it fed." if is_starved else "Fewer may do as well." * (job.gpus > 1)
        yield "gpus", None, f"Its GPUs were busy only {busy.used:.0f}% of the time. {hint}".strip()
