"""Answers recorded from HTCondor's classad2 25.14.1, and how ours are compared with them."""

import json
import math
from pathlib import Path
from typing import Any

from gridconsole.classad import ExpressionError, describe, parse

CASES = [json.loads(line) for line in Path(__file__).with_name("classad.jsonl").read_text("utf-8").splitlines()]


def our_answer(text: str, my: dict[str, str], target: dict[str, str]) -> dict[str, Any]:
    try:
        expression = parse(text)
    except ExpressionError:
        return {"type": "syntax", "value": None}
    ads = [{name.lower(): parse(source) for name, source in ad.items()} for ad in (my, target)]
    return describe(expression.evaluate(*ads))


def agree(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    if ours["type"] != theirs["type"]:
        return False
    mine, other = ours["value"], theirs["value"]
    if ours["type"] == "list":
        return len(mine) == len(other) and all(map(agree, mine, other))
    if isinstance(mine, float) and isinstance(other, float):
        return math.isclose(mine, other, rel_tol=1e-9)
    return mine == other
