"""The `grid` commands for recommendations and self-tuning."""

from typing import Any

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.chores import follow
from gridconsole.client.commands.display import as_json_option, local_time, say, show_facts, show_json, show_table
from gridconsole.client.commands.options import without_none
from gridconsole.client.tuning import Findings
from gridconsole.formats.quantities import exact_duration_s

_TRIALS_SHOWN = 10


@click.command()
@click.option("--dataset", metavar="NAME", help="Whose jobs to study.")
@click.option("--pool", metavar="NAME", help="Or, a pool's finished jobs. [default: the oldest pool]")
@click.option("--jobs", type=int, help="How many of the latest. [default: 6,000]")
@click.option("--last", is_flag=True, help="Show what the last search found, and start none.")
@click.option("--draft", metavar="KIND", help="Print the policy with that recommendation of the last search in it.")
@click.option("--for-pool", metavar="NAME", help="With --draft, whose policy. [default: the studied or oldest pool]")
@as_json_option
def recommend(jobs: int | None, last: bool, draft: str | None, for_pool: str | None, as_json: bool, **of: Any) -> None:
    """Search past jobs for changes of policy that would have shortened waits.

    Changes are chosen on the earlier jobs, and recommended only if they hold on the later ones. Ctrl-C cancels.
    """
    if jobs is not None and (last or draft):
        raise click.UsageError("--jobs is for a new search, so it does not go with --last or --draft.")
    if for_pool and not draft:
        raise click.UsageError("--for-pool goes with --draft.")
    with Client() as client:
        if last or draft:
            search = client.recommendations(**of)
        else:
            wanted = without_none(of | {"jobs": jobs})
            search = client.search(follow(client, client.start_search(**wanted).id).id)
        policy = client.recommended_policy(search.id, draft, pool=for_pool) if draft else None
    assert search.result
    if as_json:
        show_json(policy or search.result)
    elif policy:
        say(policy.file.rstrip())
    else:
        _describe(search.result)


def _describe(found: Findings) -> None:
    say(f"Search {found.search}, of {found.source}. {found.summary}")
    if found.earlier and found.later:
        parts = {"Searched": found.earlier, "Checked on": found.later}
        facts = {name: f"{it['jobs']:,} jobs, {it['since'][:10]} to {it['until'][:10]}" for name, it in parts.items()}
        show_facts(facts | {"Hardware": found.hardware, "Trust": f"{found.trust}. {found.trust_summary}"})
    for each in found.recommendations:
        say(f"\n{each['title']} (--draft {each['kind']})")
        evidence, cautions = ("\n".join(each[part]) for part in ("evidence", "cautions"))
        show_facts({"Evidence": evidence, "Effect": each["summary"], "Mind": cautions})
    if found.rejected:
        say("\nNot recommended")
        show_facts(
            {each["title"]: each["summary"] if each["tried"] else each["evidence"][0] for each in found.rejected}
        )


def _listed(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [each.strip() for each in text.split(",") if each.strip()]


@click.command("self-tuning")
@click.argument("pool")
@click.option("--on/--off", "enabled", default=None, help="Whether it may change its own policy.")
@click.option("--kinds", callback=_listed, metavar="KIND,...", help="Of change that it may make.")
@click.option("--orders", callback=_listed, metavar="ORDER,...", help="That it may choose.")
@click.option("--min-time", "min_time_s", metavar="TIME", help="It sets no longest or default time below this.")
@click.option("--min-cpus", type=int, help="It limits no queue to fewer cores.")
@click.option("--min-cpus-per-gpu", type=int)
@click.option("--max-cpus-per-gpu", type=int)
@click.option("--may-lend/--may-not-lend", default=None, help="Reserved cores, whose borrowers get evicted.")
@click.option("--every", "every_s", metavar="TIME", help="The least time between searches.")
@click.option("--trial", "trial_s", metavar="TIME", help="How long it watches waits after a change.")
@click.option(
    "--tolerance", "tolerance_percent", type=int, help="It rolls back if the mean wait rises by more percent."
)
@as_json_option
def self_tuning(pool: str, as_json: bool, **given: Any) -> None:
    """Show or set whether a pool tunes its own policy, within which bounds, and what it has changed."""
    changes = without_none(given)
    with Client() as client:
        tuning = client.change_self_tuning(pool, **changes) if changes else client.self_tuning(pool)
        trials = client.tuning_trials(pool, limit=_TRIALS_SHOWN).items
    if as_json:
        show_json({"self_tuning": tuning, "trials": trials})
        return
    say(f"Pool {tuning.pool} {'tunes' if tuning.enabled else 'does not tune'} itself. {tuning.outcome}".rstrip())
    show_facts({name.removesuffix("_s").replace("_", " "): _bound(name, it) for name, it in tuning.bounds.items()})
    if trials:
        rows = [(each.version, each.state, local_time(each.started_at), each.title) for each in trials]
        show_table(("VERSION", "STATE", "STARTED", "CHANGE"), rows, notes=[each.remark for each in trials])


def _bound(name: str, value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return exact_duration_s(value) if name.endswith("_s") else str(value)
