"""The `grid` commands for GPUs and benchmarks."""

from collections.abc import Iterator
from functools import partial

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import (
    as_json_option,
    local_time,
    say,
    show_facts,
    show_json,
    show_outcome,
    show_table,
)
from gridconsole.client.health import Benchmark, Gpu, Score
from gridconsole.client.paging import every_page
from gridconsole.formats.quantities import format_duration_s, format_size_mb
from gridconsole.formats.text import counted

_STATES = ("allocated", "idle-allocated", "free", "reserved", "outside", "warning", "sick", "down")
_GPU_HEADINGS = ("GPU", "STATE", "JOB", "OWNER", "USE", "MEMORY", "TEMP", "POWER", "HEALTH", "MODEL", "RESERVATION")


@click.command()
@click.argument("nodes", default="")
@click.option("--pool")
@click.option("-s", "--state", type=click.Choice(_STATES))
@click.option("--model", help="Part of its name.")
@click.option("--owner", help="Of its job, or of a process outside the grid.")
@click.option("--sort", help="A column such as utilisation, memory, temperature or idle; -NAME reverses it.")
@as_json_option
def gpus(nodes: str, as_json: bool, **wanted: str | None) -> None:
    """List GPUs, with their jobs, readings and health. NODES is part of a name, or a host range."""
    with Client() as client:
        page = every_page(partial(client.gpus, q=nodes, **wanted))  # type: ignore[arg-type]
    if as_json:
        show_json(page)
    elif page.items:
        show_table(_GPU_HEADINGS, map(_gpu_row, page), notes=[" ".join(_remarks(each)) for each in page])
    else:
        say("No GPUs match.", aside=True)


def _name(gpu: Gpu) -> str:
    return f"{gpu.node}:{gpu.uuid if gpu.number is None else gpu.number}"


def _rounded(value: float | None, unit: str = "") -> str | None:
    return None if value is None else f"{value:.0f}{unit}"


def _gpu_row(gpu: Gpu) -> tuple[object, ...]:
    readings: tuple[str | None, ...] = (None,) * 4
    if reading := gpu.reading:
        memory = None if reading.memory_used_mb is None else format_size_mb(reading.memory_used_mb)
        use, heat = _rounded(reading.utilisation_percent, "%"), _rounded(reading.temperature_c, "C")
        readings = use, memory, heat, _rounded(reading.power_w, "W")
    reservations = [
        gpu.booked_for and f"booked for {gpu.booked_for}",
        gpu.owning_project and f"owned by project {gpu.owning_project}",
        *(f"rule {name}" for name in gpu.rules),
    ]
    model = gpu.model + " (simulated)" * gpu.simulated
    reservation = "; ".join(filter(None, reservations)) or None
    return _name(gpu), gpu.state, gpu.job_id, gpu.owner, *readings, gpu.health, model, reservation


def _remarks(gpu: Gpu) -> Iterator[str]:
    yield from (fault.text for fault in gpu.faults)
    if gpu.idle_s is not None:
        yield f"Idle for {format_duration_s(gpu.idle_s)}."
    for each in gpu.outsiders:
        process = f" ({each.program or 'unknown program'}, process {each.pid})" if each.pid else ""
        yield f"In use outside the grid by {each.user or 'an account that the agent cannot see'}{process}."


def _node_and_gpu(context: click.Context, parameter: click.Parameter, text: str) -> tuple[str, str]:
    node, _, which = text.partition(":")
    if not (node and which):
        raise click.BadParameter(f"write {text!r} as NODE:NUMBER or NODE:UUID, as `grid gpus` shows it")
    return node, which


_which_gpu = click.argument("which", metavar="NODE:GPU", callback=_node_and_gpu)


def _report(changed: Gpu, sentence: str, as_json: bool) -> None:
    show_outcome(changed, sentence.format(_name(changed)), as_json)


@click.group()
def gpu() -> None:
    """Take a GPU out of service, return it, or forget it."""


@gpu.command("take-out")
@_which_gpu
@click.option("-r", "--reason", required=True, help="Everyone can read it.")
@as_json_option
def take_out(which: tuple[str, str], reason: str, as_json: bool) -> None:
    """Requeue its task, and give it no work. The rest of its node carries on."""
    with Client() as client:
        _report(client.take_out_gpu(*which, reason), "Taking {} out of service.", as_json)


@gpu.command("return")
@_which_gpu
@as_json_option
def return_to_service(which: tuple[str, str], as_json: bool) -> None:
    """Clear its faults, so that it takes work again."""
    with Client() as client:
        sentence = "Returning {} to service. A fault that still holds takes it out again."
        _report(client.return_gpu(*which), sentence, as_json)


@gpu.command()
@_which_gpu
@as_json_option
def forget(which: tuple[str, str], as_json: bool) -> None:
    """Stop listing one that has vanished."""
    with Client() as client:
        _report(client.forget_gpu(*which), "Forgetting {}.", as_json)


@click.command()
@click.argument("nodes", default="")
@click.option("--pool")
@click.option("--flagged", is_flag=True, help="Only nodes well below their twins, or that failed the pattern test.")
@as_json_option
def benchmarks(nodes: str, pool: str | None, flagged: bool, as_json: bool) -> None:
    """List nodes' scores. A GPU column has the slowest GPU's. NODES is part of a name, or a host range."""
    with Client() as client:
        page = every_page(partial(client.benchmarks, pool=pool, q=nodes, flagged=flagged))
    if as_json:
        show_json(page)
    elif page.items:
        headings = "NODE", "ONE CORE", "ALL CORES", "MEMORY GB/S", "GPU GB/S", "FROM HOST GB/S", "MEASURED"
        show_table(headings, map(_benchmark_row, page), notes=[" ".join(_findings(each)) for each in page])
    else:
        say("No scores match.", aside=True)


def _least(*scores: Score) -> str | None:
    values = [each.value for each in scores if each.value is not None]
    return f"{min(values):.1f}" if values else None


def _benchmark_row(result: Benchmark) -> tuple[object, ...]:
    of_gpus = _least(*(each.memory_gbps for each in result.gpus)), _least(*(each.host_gbps for each in result.gpus))
    return result.node, *map(_least, (result.cpu, result.cpu_all, result.memory_gbps)), *of_gpus, local_time(result.at)


def _findings(result: Benchmark) -> Iterator[str]:
    for each in result.gpus:
        if each.wrong_words:
            yield f"GPU {each.number} failed the pattern test, with {counted(each.wrong_words, 'wrong word')}."
    yield from filter(None, dict.fromkeys((result.lag, result.note, *(each.note for each in result.gpus))))


@click.command()
@click.argument("pool")
@click.option("--on-join/--no-on-join", default=None, help="Measure each node that joins, before it takes work.")
@as_json_option
def benchmarking(pool: str, on_join: bool | None, as_json: bool) -> None:
    """Show which of a pool's nodes are still to be benchmarked, or set whether that is done as they join."""
    with Client() as client:
        found = client.benchmarking(pool) if on_join is None else client.set_benchmark_on_join(pool, on_join)
    if as_json:
        show_json(found)
        return
    lists = {
        "Being measured": found.running,
        "Waiting for tasks": found.waiting_for_tasks,
        "Waiting, offline": found.waiting_offline,
        "Never benchmarked": found.never,
        "Agent too old": found.unable,
    }
    show_facts(
        {"On joining": "on" if found.on_join else "off"} | {name: " ".join(each) for name, each in lists.items()}
    )
