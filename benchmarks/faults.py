"""The long fault run, as root: `.venv/bin/python -m benchmarks.faults [--faults 1000] [--seed 1]`."""

import sys
from pathlib import Path

import click

from benchmarks.findings import Finding, report
from tests.faults.running import run
from tests.faults.site import Site


@click.command()
@click.option("--faults", "fault_count", default=1000, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--logs", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Keep them here.")
def main(fault_count: int, seed: int, logs: Path | None) -> None:
    with Site(disk_mb=600 + 2 * fault_count) as site:  # The tasks' output is kept.
        try:
            found = run(site, seed, fault_count, click.echo)
        finally:
            for name, text in site.logs.items() if logs else ():
                Path(logs or "", f"{name}.log").write_text(text)
    click.echo("\n".join([*(f"{count:5} {name}" for name, count in sorted(found.faults.items())), *found.broken]))
    is_missed = report(
        [
            Finding("Faults injected", found.faults.total(), "", at_least=1000),
            Finding("Tasks", found.tasks, ""),
            Finding("Starts of those", found.starts, ""),
            Finding("Promises broken", len(found.broken), ""),
            Finding("The slowest takeover by a standby", max(found.takeovers_s, default=0), "s", at_most=10),
            Finding("The longest until every node was at work again", found.longest_recovery_s, "s"),
        ]
    )
    sys.exit(int(is_missed or bool(found.broken)))


if __name__ == "__main__":
    main()
