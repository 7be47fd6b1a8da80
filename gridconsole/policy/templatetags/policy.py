"""The pieces of the policy's pages."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any

from django import template
from django.template import Context
from django.utils.html import format_html, format_html_join

from gridconsole.formats import limits
from gridconsole.formats.text import counted
from gridconsole.policy.changes import Change
from gridconsole.policy.document import Cap
from gridconsole.policy.editor.draft import Draft
from gridconsole.policy.editor.queues import QueueDraft
from gridconsole.policy.editor.remarks import Remarks, place_of, title_of
from gridconsole.scheduler.findings import Places, Reach

register = template.Library()
register.filter("place", place_of)

_NAMES_SHOWN = 6
_NAMES_FOLDED = 200
_MOST_WORDS_COMPARED = 1000


@register.filter
def dot(path: str, step: object) -> str:
    return f"{path}.{step}"


@register.filter
def titled(path: str, draft: Draft) -> str:
    return title_of(path, draft)


@register.simple_tag(takes_context=True)
def control(context: Context, path: str, step: str = "") -> str:
    """The attributes that make an element the form's field for that place in the draft."""
    name = f"{path}.{step}" if step else path
    is_invalid = "true" if name in context["problems"] else "false"
    attributes = 'id="{0}" name="{0}" aria-invalid="{1}" aria-describedby="remarks-{2}"'
    return format_html(attributes + ' autocomplete="off" spellcheck="false"', name, is_invalid, place_of(name))


@register.inclusion_tag("policy/remarks.html", takes_context=True)
def remarks_on(context: Context, path: str, with_expression: bool = False) -> dict[str, Any]:
    return {"path": path, "remarks": context["remarks"].get(path, Remarks()), "with_expression": with_expression}


def _is_within(path: str, places: Iterable[str]) -> bool:
    return any(f"{path}.".startswith(f"{place}.") for place in places)


@register.simple_tag(takes_context=True)
def unfolded(context: Context, *places: str) -> str:
    """Opens a fold around what is to have the focus, or has to be fixed."""
    focus = re.sub("^(add|switch)-", "", context.get("focus") or "")
    return " open" if any(_is_within(path, places) for path in (focus, *context["problems"])) else ""


@register.inclusion_tag("policy/flag.html", takes_context=True)
def flag_on(context: Context, *places: str) -> dict[str, int]:
    """Says on a fold what is remarked inside it."""
    inside = [each for path, each in (context.get("remarks") or {}).items() if _is_within(path, places)]
    return {kind: sum(len(getattr(each, kind)) for each in inside) for kind in ("problems", "warnings")}


@register.filter
def by_nodes(rows: Iterable[tuple[QueueDraft, Reach]]) -> list[tuple[list[str], Reach, Places]]:
    """The names of queues that have the same nodes, with those."""
    found: dict[tuple[str, ...], tuple[list[str], Reach, Places]] = {}
    for queue, reach in rows:
        found.setdefault(tuple(reach.nodes), ([], reach, Places(reach.nodes)))[0].append(queue.name)
    return list(found.values())


@register.filter
def holder(cap: Cap) -> str:
    return limits.capped(cap.per, cap.name)


@register.filter
def amounts(cap: Cap) -> str:
    return limits.amounts(cap.cpus, cap.memory_mb, cap.gpus)


@register.filter
def how_many(places: Places) -> str:
    counts = [counted(len(names), noun) for names, noun in ((places.nodes, "node"), (places.slots, "slot")) if names]
    return " and ".join(counts) or "no node"


@register.inclusion_tag("policy/names.html")
def names_of(places: Places, key: str) -> dict[str, Any]:
    names = [(name, name.rpartition("@")[2]) for name in (*places.nodes, *places.slots)]
    folded = names[_NAMES_SHOWN:]
    return {
        "key": key,
        "shown": names[:_NAMES_SHOWN],
        "folded": folded[:_NAMES_FOLDED],
        "folded_count": len(folded),
        "left_out": len(folded[_NAMES_FOLDED:]),
    }


@register.filter
def marked(change: Change) -> tuple[str, str]:
    """Before and after, with the words that differ picked out."""
    old, new = (re.findall(r"\w+|[=?!<>&|]+|\s+|.", text) for text in (change.before, change.after))
    if not old or not new or len(old) + len(new) > _MOST_WORDS_COMPARED:
        return change.before, change.after
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    before = [(step[0], "".join(old[step[1] : step[2]])) for step in steps]
    after = [(step[0], "".join(new[step[3] : step[4]])) for step in steps]
    return _with_marks(before), _with_marks(after)


def _with_marks(runs: Iterable[tuple[str, str]]) -> str:
    pieces = [text if how == "equal" else format_html("<mark>{}</mark>", text) for how, text in runs if text]
    return format_html_join("", "{}", ((piece,) for piece in pieces))
