"""`grid template`."""

import json
import re
import sys
from http import HTTPStatus
from typing import Any, BinaryIO

import click

from gridconsole.client.api import Client
from gridconsole.client.commands import waiting
from gridconsole.client.commands.display import as_json_option, local_time, say, show_facts, show_json, show_table
from gridconsole.client.errors import GridError
from gridconsole.client.paging import every_page

_KINDS = {"str": "text", "string": "text", "int": "integer", "float": "number", "bool": "boolean"}
_SET_BY_THE_CONSOLE = ("name", "owner", "revision", "changed_at", "warnings", "project")


def _parameter(text: str) -> dict[str, Any]:
    declared, has_default, default = text.partition("=")
    name, _, kind = declared.partition(":")
    how = {"choices": re.split("[,|]", kind)} if re.search("[,|]", kind) else {"type": _KINDS.get(kind, kind or "text")}
    return {"name": name, "default": default if has_default else None, **how}


def _value(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not has_value:
        raise ValueError(f"write {text!r} as NAME=VALUE")
    return name, value


def _setting(text: str) -> tuple[str, Any]:
    name, value = _value(text)
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _read(file: BinaryIO) -> dict[str, Any]:
    """A template or a job as JSON, or a job file."""
    from gridconsole.client.jobfiles import local_surroundings  # Slow to import, and only this command needs them.
    from gridconsole.formats.jobfiles import detect, reading

    data = file.read(reading.MAX_FILE_BYTES + 1)
    try:
        if (text := detect.decoded(data)).lstrip().startswith("{") or file.name.lower().endswith(".json"):
            if not isinstance(fields := json.loads(text), dict):
                raise ValueError("it must be a JSON object")
            whole = {name: value for name, value in fields.items() if name not in _SET_BY_THE_CONSOLE}
            return whole if isinstance(fields.get("job"), dict) else {"job": fields}
        found = detect.read(data, local_surroundings(file.name, env={}))
    except json.JSONDecodeError as error:
        raise GridError(f"{file.name} is not valid JSON: {error}") from None
    except (ValueError, RecursionError) as error:
        raise GridError(f"{file.name}: {error}") from None
    if len(found.steps) > 1:
        raise GridError(f"{file.name} describes {len(found.steps):,} jobs, and a template is one.")
    for warning in found.warnings:
        say(f"Warning: {warning}", aside=True)
    return {"job": found.steps[0].job}


@click.group()
def template() -> None:
    """Save jobs with parameters, and run them. A NAME may be OWNER/NAME."""


@template.command()
@click.argument("name")
@click.argument("command", nargs=-1)
@click.option("-f", "--file", type=click.File("rb"), help="A script, a job file, or JSON as `show --json` prints.")
@click.option("--from-job", type=int, metavar="ID", help="Start from this job, without its environment.")
@click.option("--keep-env", multiple=True, metavar="NAME", help="A variable of that job's to keep.")
@click.option(
    *("-p", "--param", "parameters"),
    type=_parameter,
    multiple=True,
    metavar="NAME[:TYPE][=DEFAULT]",
    help="TYPE is text, integer, number, boolean, or choices: small,large.",
)
@click.option("--set", "settings", type=_setting, multiple=True, metavar="FIELD=VALUE", help="Of the job: cpus=4.")
@click.option("--package", "packages", multiple=True, metavar="NAME[@VERSION]", help="Use a published package.")
@click.option("-e", "--env", "variables", type=_value, multiple=True, metavar="NAME=VALUE")
@click.option("--description")
@click.option("--share", "--project", "project", metavar="PROJECT", help="Let its members run it. '' for nobody.")
@click.option("--share-env", is_flag=True, help="Confirm that they may read its environment variables.")
@as_json_option
def save(name: str, file: BinaryIO | None, as_json: bool, **given: Any) -> None:
    """Save a template, or change one of yours. Its environment is only what you set.

    \b
      grid template save train -p rate:number=0.01 -p data --set gpus=1 -- python train.py --rate {{rate}} {{data}}
      grid template save blast --file blast.sbatch -p query      # The script reads "$PARAM_QUERY".
      grid template save nightly --from-job 42 --share physics
    """
    edits, variables = dict(given.pop("settings")), dict(given.pop("variables"))
    edits |= {field: list(words) for field in ("command", "packages") if (words := given.pop(field))}
    fields = _read(file) if file else {}
    fields |= {option: value for option, value in given.items() if value not in (None, ())}
    with Client() as client:
        own = f"{client.me().name}/{name}"
        before = _job_of(client, own)
        if edits or variables:
            fields["job"] = _edited(fields.get("job", {} if given["from_job"] else before or {}), edits, variables)
        if before is None and not fields.keys() & {"job", "from_job"}:
            raise click.UsageError("Give a command after --, or --file, or --from-job.")
        saved = client.add_template(name, **fields) if before is None else client.change_template(own, **fields)
    if as_json:
        show_json(saved)
        return
    sharing = f"shared with project {saved.project}" if saved.project else "private"
    say(f"{'Saved' if before is None else 'Changed'} template {saved.name}, which is {sharing}.")
    for warning in saved.warnings:
        say(f"Warning: {warning}", aside=True)


def _edited(job: dict[str, Any], edits: dict[str, Any], variables: dict[str, str]) -> dict[str, Any]:
    replaced = {"command", "script"} if edits.keys() & {"command", "script"} else set()
    job = {field: value for field, value in job.items() if field not in replaced} | edits
    if variables and isinstance(env := job.get("env") or {}, dict):
        job["env"] = env | variables
    return job


def _job_of(client: Client, name: str) -> dict[str, Any] | None:
    try:
        return client.template(name).job
    except GridError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return None


@template.command("list")
@as_json_option
def list_templates(as_json: bool) -> None:
    """List yours, and those shared within your projects."""
    with Client() as client:
        page = every_page(client.templates)
    if as_json:
        show_json(page)
    elif page.items:
        rows = [
            (t.name, t.owner, t.project, ",".join(p.name for p in t.parameters) or None, t.description) for t in page
        ]
        show_table(("NAME", "OWNER", "PROJECT", "PARAMETERS", "DESCRIPTION"), rows)
    else:
        say("There are no templates. Save one with `grid template save`.", aside=True)


@template.command()
@click.argument("name")
@as_json_option
def show(name: str, as_json: bool) -> None:
    """Show a template's parameters and its job."""
    with Client() as client:
        found = client.template(name)
    if as_json:
        show_json(found)
        return
    say(f"Template {found.owner}/{found.name}")
    changed = f"{local_time(found.changed_at)} (revision {found.revision})"
    show_facts({"Description": found.description, "Shared with": found.project or "nobody", "Changed": changed})
    if found.parameters:
        rows = [
            (p.name, "|".join(p.choices) or p.type, "(required)" if p.default is None else p.default, p.help)
            for p in found.parameters
        ]
        say("")
        show_table(("PARAMETER", "TYPE", "DEFAULT", "HELP"), rows)
    say("\nJob")
    _show_job(found.job)


def _show_job(job: dict[str, Any]) -> None:
    show_facts({name: value if isinstance(value, str) else json.dumps(value) for name, value in job.items()})


@template.command()
@click.argument("name")
@click.argument("values", nargs=-1, type=_value, metavar="[PARAMETER=VALUE]...")
@click.option("--dry-run", is_flag=True, help="Show the job, and submit nothing.")
@click.option("-w", "--wait", is_flag=True, help="Follow the output, and exit as the job did.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the job's id, or with --wait only its output.")
@as_json_option
def run(name: str, values: tuple[tuple[str, str], ...], dry_run: bool, wait: bool, quiet: bool, as_json: bool) -> None:
    """Submit a template as a job of yours."""
    with Client() as client:
        if dry_run:
            (show_json if as_json else _show_job)(client.preview_template(name, dict(values)))
            return
        made = client.run_template(name, dict(values))
        if not (quiet or as_json):
            say(f"Submitted job {made.id} from {made.template}: {made.url}", aside=wait)
        for warning in made.warnings:
            say(f"Warning: {warning}", aside=True)
        if wait:
            sys.exit(waiting.see_through(client, client.job(made.id), quiet=quiet, as_json=as_json))
        if as_json:
            show_json(client.job(made.id))
        elif quiet:
            click.echo(made.id)


@template.command()
@click.argument("name")
def delete(name: str) -> None:
    """Delete a template. Jobs that came from it are not touched."""
    with Client() as client:
        client.delete_template(name)
    say(f"Deleted template {name}.")
