"""Asks HTCondor's own evaluator. Importing this skips the test where that is not installed."""

from typing import Any

import pytest

from gridconsole.classad import ERROR, UNDEFINED, describe

_REASON = "the htcondor package, which only Linux has, is not installed"
# Without htcondor2, classad2 does not look in the target and lacks some functions.
pytest.importorskip("htcondor2", reason=_REASON)
classad2 = pytest.importorskip("classad2", reason=_REASON)


def their_answer(text: str, my: dict[str, str], target: dict[str, str]) -> dict[str, Any]:
    try:
        expression = classad2.ExprTree(text)
    except classad2.ClassAdException:
        return {"type": "syntax", "value": None}
    ads = [classad2.ClassAd({name: classad2.ExprTree(source) for name, source in ad.items()}) for ad in (my, target)]
    try:
        return describe(_plain(expression.eval(*ads), ads))
    except (classad2.ClassAdException, RuntimeError):
        return describe(ERROR)


def _plain(value: Any, ads: list[Any]) -> Any:
    if isinstance(value, classad2.Value):
        return UNDEFINED if value == classad2.Value.Undefined else ERROR
    if isinstance(value, classad2.ExprTree):
        return _plain(value.eval(*ads), ads)
    if isinstance(value, classad2.ClassAd):
        return {name.lower(): _plain(field, ads) for name, field in value.items()}
    return tuple(_plain(item, ads) for item in value) if isinstance(value, list) else value
