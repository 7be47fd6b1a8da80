"""The `grid` commands for policies and queues."""

import re
from pathlib import Path
from typing import BinaryIO

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, local_time, say, show_facts, show_json, show_table
from gridconsole.client.commands.options import pool_option, pool_or_oldest
from gridconsole.client.policy import Difference, FixedSlots, Policy, PolicyPreview, PolicySettings, Queue, QueueState
from gridconsole.formats import limits, scavenging
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.formats.text import counted, utf8_text

note_option = click.option("-m", "--note", default="", help="Why, for the history.")
if_version_option = click.option(
    "--if-version", type=click.IntRange(0), metavar="N", help="Refuse unless the policy is still at this version."
)


@click.group()
def policy() -> None:
    """See and change a pool's scheduling policy."""


@policy.command()
@click.argument("version", type=click.IntRange(0), required=False)
@pool_option
@as_json_option
def show(version: int | None, pool: str | None, as_json: bool) -> None:
    """Show the policy in force, with what looks mistaken in it, or an earlier VERSION."""
    with Client() as client:
        pool = pool_or_oldest(client, pool)
        found = client.policy(pool) if version is None else client.policy_version(pool, version)
    if as_json:
        show_json(found)
        return
    say(f"Pool {pool}, version {found.version}" + (f": {found.note}" if found.note else ""))
    _show_settings(found if isinstance(found, Policy) else found.policy)
    _warn(found.warnings if isinstance(found, Policy) else [])


def _show_settings(settings: PolicySettings) -> None:
    patience = f", and a job that has waited {exact_duration_s(settings.patience_s)} goes first"
    show_facts(
        {
            "START": settings.start,
            "RANK": settings.rank,
            "Order": settings.order + patience * (settings.order == "fair"),
            "Half-life": exact_duration_s(settings.half_life_s),
            "Shares": ", ".join(f"{each.name} {each.share:,}" for each in settings.shares),
            "Resources": ", ".join(f"{each.name} {each.count:,}" for each in settings.resources),
            "Overflow": settings.overflow_pool and f"to pool {settings.overflow_pool}",
        }
    )
    for cap in settings.caps:
        beyond = "; evictable work may run beyond it" * cap.evictable_beyond
        say(f"Cap on {limits.capped(cap.per, cap.name)}: {limits.amounts(cap.cpus, cap.memory_mb, cap.gpus)}{beyond}")
    for queue in settings.queues:
        _show_queue(queue)
    for rule in settings.reservations:
        memory = f" and {exact_size_mb(rule.memory_mb_per_gpu)}" if rule.memory_mb_per_gpu else ""
        kept = f"{counted(rule.cpus_per_gpu, 'core')}{memory} for each free GPU" + ", lent while idle" * rule.lend
        say(f"Rule {rule.name}")
        show_facts({"On nodes where": rule.nodes, "Keep": kept, "For jobs where": rule.jobs})
    for group in settings.groups:
        slots = "\n".join(map(_slots_in_words, group.slots))
        say(f"Group {group.name}")
        show_facts(
            {"Nodes where": group.nodes, "START": group.start, "RANK": group.rank, "Slots": slots, "Owner": group.owner}
        )
    for each in settings.scavenging:
        say(f"Scavenging rule {each.name}")
        expressions = dict(zip(scavenging.TITLES, scavenging.expressions_of(each), strict=True))
        show_facts({"Nodes where": each.nodes, "Only on": ", ".join(each.servers), **expressions})


def _show_queue(queue: Queue) -> None:
    say(f"Queue {queue.name}")
    longest, default, cores, per_user = _limits_of(queue)
    show_facts(
        {
            "Nodes where": queue.nodes,
            "Time": longest if default == longest else f"{default} by default, longest {longest}",
            "Cores": cores,
            "Running/queued": f"{per_user} per user",
            "Service units": limits.rates(queue.units_per_core_hour, queue.units_per_gpu_hour),
            "Notes": _notes_on(queue),
        }
    )


def _limits_of(queue: Queue) -> list[str]:
    times = queue.max_time_s, queue.default_time_s or queue.max_time_s
    per_user = queue.max_running_per_user, queue.max_queued_per_user
    return [
        *(exact_duration_s(seconds) if seconds else "any" for seconds in times),
        limits.span(limits.as_text(queue.min_cpus), limits.as_text(queue.max_cpus)),
        "/".join(limits.as_text(count) or "any" for count in per_user),
    ]


def _notes_on(queue: Queue) -> str:
    notes = {
        "closed": not queue.open,
        "whole nodes": queue.exclusive,
        f"priority {queue.priority}": queue.priority,
        f"for {limits.audience(queue.users, queue.projects)}": queue.users or queue.projects,
    }
    return "; ".join(note for note, applies in notes.items() if applies)


@click.command()
@pool_option
@as_json_option
def queues(pool: str | None, as_json: bool) -> None:
    """List a pool's queues, with their limits and how many tasks are in each.

    PER-USER is the most tasks that one user may have running, and queued.
    """
    with Client() as client:
        pool = pool_or_oldest(client, pool)
        page = client.queues(pool)
    if as_json:
        show_json(page)
    elif not page.items:
        say(f"Pool {pool} has no queues, so its jobs need none.", aside=True)
    else:
        headings = "QUEUE", "LONGEST", "DEFAULT", "CORES", "PER-USER", "NODES", "RUNNING", "QUEUED", "NOTES"
        show_table(headings, map(_queue_row, page))


def _queue_row(queue: QueueState) -> list[str]:
    counts = queue.node_count, queue.running, queue.queued
    return [queue.name, *_limits_of(queue), *map(limits.as_text, counts), _notes_on(queue)]


def _slots_in_words(slots: FixedSlots) -> str:
    parts = [
        counted(slots.cpus, "core"),
        exact_size_mb(slots.memory_mb) if slots.memory_mb else "",
        counted(slots.gpus, "GPU") if slots.gpus else "",
        *(f"{name} = {text}" for name, text in slots.attributes.items()),
    ]
    return f"{counted(slots.count, 'slot')} of {', '.join(filter(None, parts))}"


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", aside=True)


@policy.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default="-")
@click.option("--version", type=click.IntRange(0), metavar="N", help="By default, the one in force.")
@pool_option
@as_json_option
def export(file: str, version: int | None, pool: str | None, as_json: bool) -> None:
    """Write the policy as TOML, to FILE or to standard output."""
    with Client() as client:
        text = client.export_policy(pool_or_oldest(client, pool), version)
    if file != "-":
        try:
            Path(file).write_bytes(text.encode())
        except OSError as error:
            raise click.FileError(file, error.strerror) from None
    if as_json:
        show_json({"file": text})
    elif file == "-":
        click.echo(text.encode(), nl=False)


@policy.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("-n", "--dry-run", is_flag=True, help="Show what it would do, and save nothing.")
@click.option("--force", is_flag=True, help="Save it even if the policy has changed since the file was exported.")
@note_option
@if_version_option
@pool_option
@as_json_option
def import_(
    file: BinaryIO, dry_run: bool, force: bool, note: str, if_version: int | None, pool: str | None, as_json: bool
) -> None:
    """Replace the whole policy with a TOML FILE, as a new version."""
    text = policy_text(file)
    with Client() as client:
        pool = pool_or_oldest(client, pool)
        if if_version is None and not (dry_run or force):
            if_version = _version_exported(client, pool, text)
        if not dry_run:
            _report_saved(client, pool, client.import_policy(pool, text, version=if_version, note=note), as_json)
        else:
            (show_json if as_json else _show_preview)(client.preview_policy(pool, file=text))


def _version_exported(client: Client, pool: str, text: str) -> int | None:
    """Refuses a file from this pool that would undo what someone else has saved since."""
    if not (
        heading := re.search(rf"^\W*# The scheduling policy of pool {re.escape(pool)}, version (\d{{1,9}})\.", text)
    ):
        return None
    versions = list(client.policy_versions(pool))
    since, me = [each for each in versions if each.version > int(heading[1])], client.me().name
    if other := next((each for each in since if each.author != me), None):
        raise click.ClickException(
            f"The file is of version {heading[1]}, and {other.author} has since saved version {other.version}. "
            "See what would change with --dry-run, then save it with --force."
        )
    return versions[0].version if versions else 0


def _show_preview(preview: PolicyPreview) -> None:
    say(f"Compared with version {preview.version}:")
    _show_changes(preview.changes)
    for effect in preview.effects:
        ids = ", ".join(map(str, effect.job_ids)) + ", ..." * (effect.job_count > len(effect.job_ids))
        slots = f"{counted(effect.slots_after, 'slot')} instead of {effect.slots_before:,}"
        say(f"{counted(effect.job_count, 'waiting job')} ({ids}) could use {slots}.")
    if not preview.is_complete:
        say("There was not time to match every waiting job.")
    _warn([each.text for each in preview.warnings])


def _show_changes(changes: list[Difference]) -> None:
    for change in changes:
        say(f"  {change.subject}")
        for sign, text in (("-", change.before), ("+", change.after)):
            for line in text.splitlines():
                say(f"    {sign} {line}")
    if not changes:
        say("  No difference.")


def _report_saved(client: Client, pool: str, saved: Policy, as_json: bool) -> None:
    if as_json:
        show_json(saved)
        return
    say(f"Saved version {saved.version} of the policy of pool {pool}.")
    _show_changes(client.policy_version(pool, saved.version).changes)
    _warn(saved.warnings)


@policy.command()
@click.option("-d", "--diff", is_flag=True, help="Show each change in full.")
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@pool_option
@as_json_option
def history(diff: bool, limit: int, pool: str | None, as_json: bool) -> None:
    """List the policy's versions, newest first."""
    with Client() as client:
        page = client.policy_versions(pool_or_oldest(client, pool), limit=limit)
    rows = [(each.version, each.created_at and local_time(each.created_at), each.author, each.note) for each in page]
    if as_json:
        show_json(page)
    elif not rows:
        say("Nothing has been saved, so the pool has the default policy, version 0.", aside=True)
    elif diff:
        for (number, saved_at, author, note), version in zip(rows, page, strict=True):
            say(f"Version {number}, by {author} at {saved_at}" + (f": {note}" if note else ""))
            _show_changes(version.changes)
    else:
        show_table(("VERSION", "SAVED", "AUTHOR", "NOTE"), rows)


@policy.command()
@click.argument("version", type=click.IntRange(0))
@note_option
@if_version_option
@pool_option
@as_json_option
def rollback(version: int, note: str, if_version: int | None, pool: str | None, as_json: bool) -> None:
    """Save a copy of VERSION as a new version. Version 0 is the default policy."""
    with Client() as client:
        pool = pool_or_oldest(client, pool)
        _report_saved(client, pool, client.roll_back_policy(pool, version, version=if_version, note=note), as_json)


def policy_text(file: BinaryIO) -> str:
    try:
        return utf8_text(file.read())
    except ValueError as error:
        raise click.ClickException(f"file: {error}") from None
