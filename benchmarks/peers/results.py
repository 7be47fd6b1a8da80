"""The rows as a table for the manual, and beside their targets."""

from collections.abc import Iterator, Mapping, Sequence

from benchmarks.findings import Finding
from benchmarks.peers.timing import CLIENTS, Row

_HEADINGS = (
    "System",
    "Through",
    "Submit to start: median, ms",
    "99th percentile",
    "Starts timed",
    "Array: tasks/s",
    "Submissions/s: 1 client",
    f"{CLIENTS} clients",
    "On disk before it answers",
    "Output",
)
HEAD = f"| {' | '.join(_HEADINGS)} |\n{'|---' * len(_HEADINGS)}|"


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.{int(value < 100)}f}"


def line(row: Row) -> str:
    cells = (
        row.system,
        row.through,
        _figure(row.median_ms),
        _figure(row.p99_ms) if len(row.starts_ms) >= 100 else f"longest: {_figure(row.p99_ms)}",
        str(len(row.starts_ms)),
        row.array and f"{_figure(row.tasks_per_s)} ({row.array})",
        _figure(row.alone_per_s),
        _figure(row.together_per_s),
        row.durable,
        row.output,
    )
    return f"| {' | '.join(cells)} |"


def findings(rows: Mapping[str, Sequence[Row]]) -> Iterator[Finding]:
    """Of the targets whose systems were run."""
    if "gridconsole" not in rows:
        return
    client, command = rows["gridconsole"]
    assert client.tasks_per_s and client.alone_per_s and client.together_per_s
    yield Finding(f"Submit to start, client: median of {len(client.starts_ms)}", client.median_ms, "ms", at_most=15)
    yield Finding("  99th percentile", client.p99_ms, "ms", at_most=50)
    for sbatch in (each for each in rows.get("slurm-tuned", ()) if each.through == "`sbatch`"):
        share = 100 * command.median_ms / sbatch.median_ms
        yield Finding("The median through `grid`, beside tuned `sbatch`", share, "%", at_most=50)
    for name, least in (("workqueue", 100), ("hyperqueue", 100), ("xargs", 60)):
        for row in rows.get(name, ()):
            assert row.tasks_per_s
            yield Finding(
                f"An array's rate, beside {name}", 100 * client.tasks_per_s / row.tasks_per_s, "%", None, least
            )
    yield Finding(f"Separate submissions, from {CLIENTS} clients", client.together_per_s, "a second", at_least=300)
    yield Finding("  from one", client.alone_per_s, "a second")
