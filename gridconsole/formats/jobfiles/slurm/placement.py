"""Which nodes a job may have, as requirements."""

import re

from gridconsole import classad
from gridconsole.formats.hostlists import parse_hosts
from gridconsole.formats.jobfiles.batch import Draft, has_feature, is_one_of
from gridconsole.formats.jobfiles.getopt import Option
from gridconsole.formats.text import shown

_FEATURE = re.compile(r"([^\s&|,()\[\]!*]+)|\*([0-9]{1,9})|(\S)")
_OPERATORS = {"&": " && ", ",": " && ", "|": " || ", "(": "(", "[": "(", ")": ")", "]": ")", "!": "!"}


def listed_nodes(draft: Draft) -> list[str]:
    option = _list_option(draft)
    return _hosts_of(draft, option) if option else []


def read_placement(draft: Draft, listed: list[str]) -> None:
    nodes = draft.job["nodes"]
    if listed and (option := _list_option(draft)):
        if len(listed) < nodes:
            raise option.refusal(f"names {len(listed)} of the job's {nodes} nodes. Name them all, or none")
        draft.require(option, is_one_of(listed))
    if (option := draft.options.get("exclude")) and (unwanted := _hosts_of(draft, option)):
        draft.require(option, f"!{is_one_of(unwanted)}")
    if expression := draft.get("constraint", lambda text: _features(text, nodes)):
        draft.require(draft.options["constraint"], expression)
    if expression := draft.get("prefer", lambda text: _features(text, nodes)):
        draft.job["rank"] = expression


def _list_option(draft: Draft) -> Option | None:
    return draft.options.get("nodefile") or draft.options.get("nodelist")


def _hosts_of(draft: Draft, option: Option) -> list[str]:
    if option.name == "nodefile" or "/" in option.value:
        try:
            listed = draft.surroundings.files.read(option.value).decode("utf-8-sig", errors="replace")
        except OSError as error:
            raise option.refusal(f"cannot read {shown(option.value)}: {error.strerror or error}") from None
        option = option._replace(value=re.sub("#.*", "", listed))
    return option.parsed(parse_hosts)


def _features(text: str, nodes: int) -> str:
    if not text:
        return ""
    if nodes > 1 and re.search(r"\[[^\[\]|]*\|", text):
        raise ValueError("a choice that all nodes must agree in is not supported. Name one feature")
    parts = []
    for name, count, sign in _FEATURE.findall(text):
        if count and int(count) != nodes:
            raise ValueError("a count of nodes with a feature is not supported. Ask for the same of every node")
        parts.append(f"({has_feature(name)})" if name else _OPERATORS.get(sign, sign))
    expression = "".join(parts)
    try:
        classad.parse(expression)
    except classad.ExpressionError:
        raise ValueError(f"{shown(text)} is not a short list of features joined by & and |") from None
    return f"({expression})" if "|" in text else expression
