"""`grid package`."""

import os
from typing import Any

import click

from gridconsole.client.api import Client, pauses
from gridconsole.client.commands.display import as_json_option, local_time, say, show_facts, show_json, show_table, tell
from gridconsole.client.commands.options import without_none
from gridconsole.client.packages import Package, PackageVersionUse
from gridconsole.client.paging import every_page
from gridconsole.formats.quantities import exact_duration_s, format_bytes
from gridconsole.formats.text import counted

_JOBS_SHOWN = 10
no_wait_option = click.option("--no-wait", is_flag=True, help="Do not wait for the worker to look.")


@click.group()
def package() -> None:
    """Publish code and data that each node fetches once. Use one with `grid submit --package NAME`."""


@package.command()
@click.argument("name")
@click.argument("path", type=click.Path(exists=True))
@click.option("--version", help="[default: the next number]")
@click.option("--keep-folder", is_flag=True, help="Of an archive of one folder, publish the folder, not its contents.")
@as_json_option
def publish(name: str, path: str, version: str | None, keep_folder: bool, as_json: bool) -> None:
    """Publish a folder, or a tar or zip archive, as the newest version of NAME."""
    with Client() as client:
        made = client.publish(name, path, version, unwrap=not keep_folder, tell=tell)
    label = f"{made.package}@{made.version}"
    if as_json:
        show_json(made)
    elif made.is_new:
        say(f"Published {label}: {counted(made.files, 'file')}, {format_bytes(made.size)}.")
    else:
        say(f"These files are already {label}, so new jobs get that.")


def _circle(found: Package, circle: str) -> str:
    return {"everyone": "everyone", "project": f"project {found.project}"}.get(circle, f"only {found.owner}")


def _row(found: Package) -> tuple[object, ...]:
    newest = found.newest
    facts = (newest.version, format_bytes(newest.size), newest.nodes) if newest else (None, None, None)
    remark = found.repository.error if found.repository else ""
    return found.name, *facts, found.owner, _circle(found, found.used_by), remark or found.description


@package.command("list")
@as_json_option
def list_packages(as_json: bool) -> None:
    """List the packages that you may use."""
    with Client() as client:
        page = every_page(client.packages)
    if as_json:
        show_json(page)
    elif page.items:
        show_table(("NAME", "NEWEST", "SIZE", "NODES", "OWNER", "USED BY", "REMARKS"), map(_row, page))
    else:
        say("There are no packages. Publish one with `grid package publish NAME PATH`.", aside=True)


def _describe(found: Package) -> None:
    say(f"Package {found.name}" + (f"@{found.newest.version}" if found.newest else ""))
    facts = {"Description": found.description, "Owner": found.owner, "Used by": _circle(found, found.used_by)}
    facts["Kept on"] = "every node" if found.on_every_node else "nodes that have used it"
    if source := found.repository:
        facts |= {"Repository": source.url, "Branch or tag": source.ref, "Folder": source.folder}
        last = f", last at {local_time(source.checked_at)}" if source.checked_at else ""
        facts |= {"Checked": f"every {exact_duration_s(source.every_s)}{last}", "Error": source.error}
    else:
        facts["Published by"] = _circle(found, found.published_by)
    show_facts(facts)


def _version_row(each: PackageVersionUse) -> tuple[object, ...]:
    use = each.nodes, each.unfinished_jobs
    return each.version, format_bytes(each.size), each.files, *use, local_time(each.published_at), each.publisher


@package.command()
@click.argument("name")
@as_json_option
def show(name: str, as_json: bool) -> None:
    """Show a package, its versions, and the latest jobs that use it."""
    with Client() as client:
        found, jobs = client.package(name), client.package_jobs(name, limit=_JOBS_SHOWN)
        versions = every_page(lambda **paging: client.package_versions(name, **paging))
    if as_json:
        show_json({"package": found, "versions": versions.items, "jobs": jobs.items})
        return
    _describe(found)
    if versions.items:
        say("")
        headings = ("VERSION", "SIZE", "FILES", "NODES", "UNFINISHED JOBS", "PUBLISHED", "BY")
        show_table(headings, map(_version_row, versions))
    if jobs.items:
        say("")
        show_table(
            ("JOB", "STATE", "VERSION", "OWNER", "NAME"), [(j.id, j.state, j.version, j.owner, j.name) for j in jobs]
        )


@package.command("set")
@click.argument("name")
@click.option("--description")
@click.option("--project", help="Given alone, its members may use the package. '' for none.")
@click.option("--used-by", type=click.Choice(["owner", "project", "everyone"]), help="Everyone needs an operator.")
@click.option("--published-by", type=click.Choice(["owner", "project"]))
@click.option("--every-node/--when-needed", "on_every_node", default=None, help="When nodes first fetch it.")
@as_json_option
def change(name: str, as_json: bool, **options: Any) -> None:
    """Share a package, describe it, or keep it on every node."""
    if not (changes := without_none(options)):
        raise click.UsageError("Give something to change.")
    with Client() as client:
        if "project" in changes and client.package(name).used_by != "everyone":
            changes.setdefault("used_by", "project" if changes["project"] else "owner")
        if changes.get("project") == "":
            changes.setdefault("published_by", "owner")
        (show_json if as_json else _describe)(client.change_package(name, **changes))


@package.command()
@click.argument("name", metavar="NAME[@VERSION]")
@click.option("--all", "is_whole", is_flag=True, help="Remove the package with all its versions.")
def remove(name: str, is_whole: bool) -> None:
    """Remove an old version, or a whole package, unless an unfinished job needs it."""
    package_name, _, version = name.partition("@")
    if bool(version) == is_whole:
        raise click.UsageError("Give either NAME@VERSION, or NAME with --all.")
    with Client() as client:
        if version:
            client.remove_package_version(package_name, version)
        else:
            client.remove_package(package_name)
    say(f"Removed {name}.")


@package.command()
@click.argument("name")
@click.argument("url")
@click.option("--ref", "--branch", "--tag", default="", help="[default: its default branch]")
@click.option("--folder", default="", help="Publish only this part of it.")
@click.option("--every", "every_s", default="1m", show_default=True, metavar="DURATION")
@no_wait_option
@as_json_option
def watch(name: str, url: str, no_wait: bool, as_json: bool, **options: str) -> None:
    """As an admin, publish each new commit of a git repository as a version of NAME."""
    with Client() as client:
        found = client.watch_repository(name, os.path.abspath(url) if os.path.isdir(url) else url, **options)
        _report_check(client, found, no_wait, as_json)


@package.command()
@click.argument("name")
@no_wait_option
@as_json_option
def check(name: str, no_wait: bool, as_json: bool) -> None:
    """Look at a package's repository now. It exits 1 if that fails."""
    with Client() as client:
        _report_check(client, client.check_repository(name), no_wait, as_json)


def _report_check(client: Client, found: Package, no_wait: bool, as_json: bool) -> None:
    before = found.repository and found.repository.checked_at
    for _ in () if no_wait else pauses():
        source = (found := client.package(found.name)).repository
        if not source or not source.is_being_checked or (source.error and source.checked_at != before):
            break
    (show_json if as_json else _describe)(found)
    if found.repository and found.repository.error and not no_wait:
        raise SystemExit(1)


@package.command()
@click.argument("name")
def unwatch(name: str) -> None:
    """Stop watching a package's repository. Its versions stay."""
    with Client() as client:
        client.stop_watching(name)
    say(f"The repository of {name} is no longer watched.")
