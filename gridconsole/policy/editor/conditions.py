"""An expression in the form, as rows or as text. What has not been touched keeps its exact text."""

import re
from typing import Literal

from pydantic import BaseModel

from gridconsole import classad
from gridconsole.policy.editor.problems import Problem, Problems, parsed
from gridconsole.policy.editor.rows import Row, RowError, expression_for, row_in
from gridconsole.policy.editor.values import Vocabulary

Join = Literal["all", "any"]
_SIGNS: dict[Join, Literal["&&", "||"]] = {"all": "&&", "any": "||"}
_STRINGS = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")
_ONLY_AS_TEXT = Problem("Rows cannot hold a comment, or a string that runs over lines. Keep this as text")


def _outside_strings(text: str) -> str:
    return _STRINGS.sub("", text)


def _fits_rows(text: str) -> bool:
    return not re.search(r"""//|/\*|["']""", _outside_strings(text))


def _without_assignment(text: str, setting: str) -> str:
    """A line pasted from HTCondor's configuration starts `START =`, and may be continued with backslashes.

    Blanking those keeps the columns of errors.
    """
    text = re.sub(r"\\(?=[ \t]*\r?\n)", " ", text)
    return re.sub(rf"(?i)^\s*{setting}\s*=(?![=?!])", lambda found: re.sub(r"\S", " ", found[0]), text)


class Clause(BaseModel):
    """A row; or some text that no row can say; or clauses of which all or any must hold."""

    kind: Literal["row", "text", "nest"] = "row"
    attribute: str = ""
    operator: str = "is"
    value: str = ""
    source: str = ""  # The expression that a row was read from.
    join: Join = "all"
    clauses: list["Clause"] = []

    @classmethod
    def of(cls, expression: classad.Expression, may_nest: bool = False) -> "Clause":
        if row := row_in(expression):
            return cls(**row._asdict(), source=expression.text)
        join, parts = _parts_of(expression)
        if may_nest and len(parts) > 1:
            return cls(kind="nest", join=join, clauses=[cls.of(part) for part in parts])
        return cls(kind="text", value=re.sub(r"\s*[\r\n]\s*", " ", expression.text))

    @property
    def row(self) -> Row:
        return Row(self.attribute.strip(), self.operator, self.value.strip())

    def as_shown(self) -> object:
        """None if it is blank."""
        if self.kind == "nest":
            return _as_shown(self.join, self.clauses)
        return self.row if self.row.attribute or self.row.value else None

    def expression(self, vocabulary: Vocabulary, path: str, problems: Problems) -> str:
        if self.kind == "nest":
            return _joined(self.join, self.clauses, vocabulary, path, problems)
        if self.kind == "text":
            if parsed(self.value, f"{path}.value", problems) and not _fits_rows(self.value):
                problems[f"{path}.value"] = _ONLY_AS_TEXT
            return self.value.strip()
        earlier = parsed(self.source, path, {})
        if earlier and row_in(earlier) == self.row:
            return earlier.text
        try:
            return expression_for(self.row, vocabulary, earlier)
        except RowError as error:
            problems[f"{path}.{error.part}"] = Problem(str(error))
            return ""


def _parts_of(expression: classad.Expression) -> tuple[Join, list[classad.Expression]]:
    alternatives = expression.split("||")
    return ("any", alternatives) if len(alternatives) > 1 else ("all", expression.split("&&"))


def _as_shown(join: Join, clauses: list[Clause]) -> object:
    shown = [each for each in map(Clause.as_shown, clauses) if each]
    return (join, shown) if len(shown) > 1 else next(iter(shown), None)


def _joined(join: Join, clauses: list[Clause], vocabulary: Vocabulary, path: str, problems: Problems) -> str:
    texts = [
        clause.expression(vocabulary, f"{path}.clauses.{index}", problems)
        for index, clause in enumerate(clauses)
        if clause.as_shown()
    ]
    return texts[0] if len(texts) == 1 else f" {_SIGNS[join]} ".join(map(_as_operand, texts))


def _as_operand(text: str) -> str:
    binds_loosely = re.search(r"&&|\|\||\?", _outside_strings(text).replace("=?=", ""))
    return f"({text})" if binds_loosely else text


class Condition(BaseModel):
    mode: Literal["rows", "text"] = "rows"
    text: str = ""  # With rows, what they were read from.
    join: Join = "all"
    clauses: list[Clause] = []

    @classmethod
    def of(cls, text: str, when_empty: str) -> "Condition":
        """As rows, unless they would add nothing to the text."""
        if not _fits_rows(text):
            return cls(mode="text", text=text)
        condition = cls._as_rows(text, when_empty)
        return cls(mode="text", text=text) if [each.kind for each in condition.clauses] == ["text"] else condition

    @classmethod
    def _as_rows(cls, text: str, when_empty: str) -> "Condition":
        if text.strip().lower() in ("", when_empty):
            return cls(text=text)
        join, parts = _parts_of(classad.parse(text))
        return cls(text=text, join=join, clauses=[Clause.of(part, may_nest=True) for part in parts])

    def expression(self, when_empty: str, vocabulary: Vocabulary, path: str, problems: Problems) -> str:
        """`when_empty` also stands in for one with problems, so that the rest of the draft can still be checked."""
        found: Problems = {}
        text = _without_assignment(self.text, path.rpartition(".")[2])
        if self.mode == "rows" and not self._is_untouched(when_empty):
            text = _joined(self.join, self.clauses, vocabulary, path, found)
        if not found:
            parsed(text, f"{path}.text", found)
        problems |= found
        return when_empty if found else text.strip() or when_empty

    def _is_untouched(self, when_empty: str) -> bool:
        if not parsed(self.text, "", {}):
            return False
        read = self._as_rows(self.text, when_empty)
        return _as_shown(read.join, read.clauses) == _as_shown(self.join, self.clauses)

    def switch(self, when_empty: str, vocabulary: Vocabulary, path: str, problems: Problems) -> None:
        """Between rows and text. It stays as it is if something would be lost."""
        found: Problems = {}
        text = self.expression(when_empty, vocabulary, path, found)
        if self.mode == "text" and not _fits_rows(text):
            found[f"{path}.text"] = _ONLY_AS_TEXT
        problems |= found
        if not found:
            other = Condition(mode="text", text=text) if self.mode == "rows" else self._as_rows(text, when_empty)
            self.mode, self.text, self.join, self.clauses = other.mode, other.text, other.join, other.clauses
