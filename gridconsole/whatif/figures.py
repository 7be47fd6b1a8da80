"""A replay's tables, and how each is drawn."""

from dataclasses import replace

from gridconsole.accounting.charts import Bars, Lines
from gridconsole.accounting.figures import Figure
from gridconsole.client.accounting import Column
from gridconsole.ui.refusals import NotFound
from gridconsole.whatif.breakdowns import MOST_JOBS_LISTED
from gridconsole.whatif.result import ReplayResultOut, Rows

_CURRENT, _DRAFT, _REAL = "--quiet", "--name-0", "--name-3"
_JOBS, _REFUSED = Column("jobs", "Jobs", "count"), Column("refused", "Refused", "count")
_CUT_SHORT, _TIME = Column("cut_short", "Cut short", "count"), Column("time", "From", "time")
_MEANS = Column("current_mean_wait_s", "Current", "seconds"), Column("draft_mean_wait_s", "Draft", "seconds")
_CHANGE = Column("change", "Change", "change")
_TAILS = (
    Column("current_p90_wait_s", "Current, 90th percentile", "seconds"),
    Column("draft_p90_wait_s", "Draft, 90th percentile", "seconds"),
    Column("current_mean_bounded_slowdown", "Current slowdown", "number"),
    Column("draft_mean_bounded_slowdown", "Draft slowdown", "number"),
)
_SAVED = Column("saved_s", "Waiting saved", "seconds")
_AGAINST_REAL = Column("real", "Real", "seconds"), Column("current", "Current, replayed", "seconds")
_PAIRED = Bars([each.key for each in _MEANS], colours=(_CURRENT, _DRAFT), most=8)
_BOTH_LINES = Lines(["current", "draft"], colours=(_CURRENT, _DRAFT))


def _by(name: str, title: str, first: str, note: str = "") -> Figure:
    columns = Column("name", first), _JOBS, _REFUSED, _CUT_SHORT, *_MEANS, _CHANGE, _SAVED, *_TAILS
    return Figure(name, title, columns, [], _PAIRED, note)


_BLANKS = (
    Figure(
        "overall",
        "All the jobs that ran",
        (
            Column("name", "Run"),
            _JOBS,
            _REFUSED,
            _CUT_SHORT,
            Column("mean_wait_s", "Mean wait", "seconds"),
            Column("median_wait_s", "Median", "seconds"),
            Column("p90_wait_s", "90th percentile", "seconds"),
            Column("max_wait_s", "Longest", "seconds"),
            Column("mean_bounded_slowdown", "Slowdown", "number"),
            Column("utilisation", "Cores busy", "share"),
            Column("gpu_utilisation", "GPUs busy", "share"),
        ),
        [],
        is_wide=True,
    ),
    Figure(
        "refusals",
        "Why jobs would be refused",
        (
            Column("reason", "Reason"),
            _JOBS,
            Column("new", "Only by the draft", "count"),
            Column("users", "Users", "count"),
            Column("core_hours", "Core-hours", "number"),
            Column("example", "For example"),
        ),
        [],
        is_wide=True,
    ),
    Figure(
        "refused-jobs",
        "Which jobs",
        (
            Column("job", "Job"),
            Column("user", "User"),
            Column("queue", "Queue"),
            Column("submitted", "Submitted", "time"),
            Column("cpus", "Cores", "count"),
            Column("time_limit_s", "Time limit", "seconds"),
            Column("reason", "Reason"),
            Column("detail", "Detail"),
        ),
        [],
        most_shown=100,
        is_wide=True,
    ),
    _by("by-queue", "Mean wait by queue", "Queue", "By the queue that each job really went to."),
    _by("by-size", "Mean wait by job size", "Cores"),
    _by("by-length", "Mean wait by run time", "Run time"),
    _by("by-project", "Mean wait by project", "Project", "The most affected come first."),
    Figure(
        "waits",
        "Mean wait over time",
        (_TIME, Column("current", "Current", "seconds"), Column("draft", "Draft", "seconds")),
        [],
        _BOTH_LINES,
    ),
    Figure(
        "utilisation",
        "Cores busy over time",
        (_TIME, Column("current", "Current", "share"), Column("draft", "Draft", "share")),
        [],
        _BOTH_LINES,
    ),
    _by("gains", "Who gains", "User", "Mean waits of the users who would save the most waiting in all."),
    _by("losses", "Who loses", "User", "First those with jobs refused or cut short, then those who would wait more."),
    Figure(
        "real-waits",
        "Mean wait, real and replayed",
        (_TIME, *_AGAINST_REAL),
        [],
        Lines(["real", "current"], colours=(_REAL, _CURRENT)),
    ),
    Figure(
        "deciles",
        "Deciles of wait, real and replayed",
        (Column("share", "Of jobs", "share"), *_AGAINST_REAL),
        [],
        Lines(["real", "current"], log=True, colours=(_REAL, _CURRENT)),
    ),
)
_WHEN_EMPTY = {"gains": "No user would wait less.", "losses": "No user would wait more, or lose a job."}
_SECTIONS = {
    "refused": ("refusals", "refused-jobs"),
    "waits": ("by-size", "by-length", "waits", "utilisation", "by-queue", "by-project"),
    "people": ("gains", "losses"),
    "trust": ("overall", "real-waits", "deciles"),
}


def of_result(result: ReplayResultOut) -> dict[str, Figure]:
    """By name."""
    runs = {"Real": result.real, "Current, replayed": result.current, "Draft": result.draft}
    tables = result.tables | {"overall": [{"name": name, **run.model_dump()} for name, run in runs.items()]}
    return {blank.name: _filled(blank, tables.get(blank.name, [])) for blank in _BLANKS}


def in_sections(result: ReplayResultOut) -> dict[str, list[Figure]]:
    """Without those that would say nothing, such as waits by queue where there is one queue."""
    found = {
        name: figure
        for name, figure in of_result(result).items()
        if len(figure.rows) > name.startswith("by-") or name in _WHEN_EMPTY
    }
    return {section: [found[name] for name in names if name in found] for section, names in _SECTIONS.items()}


def named(result: ReplayResultOut, name: str) -> Figure:
    if name not in (figures := of_result(result)):
        raise NotFound(f"A replay has no table named {name[:100]!r}. It has {', '.join(figures)}.")
    return figures[name]


def _filled(blank: Figure, rows: Rows) -> Figure:
    note = blank.note if rows else _WHEN_EMPTY.get(blank.name, "")
    if len(rows) == MOST_JOBS_LISTED:
        note = f"Only the first {MOST_JOBS_LISTED:,} are kept."
    return replace(blank, note=note, rows=[[row.get(column.key) for column in blank.columns] for row in rows])
