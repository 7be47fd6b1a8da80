"""Between what is typed in the form and a document's values."""

import contextlib
import re
from typing import Any

from pydantic import BaseModel

from gridconsole.policy.editor.conditions import Condition
from gridconsole.policy.editor.problems import Problems
from gridconsole.policy.editor.values import Vocabulary
from gridconsole.ui.forms import Values, WholeNumber


def when_empty(path: str) -> str:
    """The expression that a condition without rows stands for. A group's START and RANK are then the pool's."""
    if path == "rank":
        return "0"
    return "" if path.endswith((".start", ".rank")) else "true"


def conditions_of(source: BaseModel, prefix: str, *names: str) -> dict[str, Any]:
    return {name: Condition.of(getattr(source, name), when_empty(prefix + name)) for name in names}


def listed(typed: str) -> list[str]:
    return re.findall(r"[^,;\s]+", typed)


def numbers(**typed: str) -> Values:
    return {name: WholeNumber().to_python(text) for name, text in typed.items() if text.strip()}


def decimal(typed: str) -> float | str:
    """What it cannot read is passed on, for the document to refuse."""
    with contextlib.suppress(ValueError):
        return float(typed)
    return typed


def texts(**typed: str) -> Values:
    """What is left blank takes its default."""
    return {name: text.strip() for name, text in typed.items() if text.strip()}


class Reading:
    """Turns a draft into a document's values, noting the problems on the way."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.problems: Problems = {}
        self.expressions: dict[str, str] = {}

    def conditions(self, part: BaseModel, prefix: str) -> Values:
        values = {}
        for name, condition in part:
            if isinstance(condition, Condition):
                path = prefix + name
                text = condition.expression(when_empty(path), self.vocabulary, path, self.problems)
                values[name] = self.expressions[path] = text
        return values
