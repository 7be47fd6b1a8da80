"""What is wrong with a draft, by the name of the form's field."""

from dataclasses import dataclass

from gridconsole import classad

_CONTEXT = 36


@dataclass(frozen=True)
class Problem:
    text: str
    excerpt: tuple[str, str, str] | None = None  # What comes before the character at fault, itself, and what follows.

    @classmethod
    def of_syntax(cls, expression: str, error: classad.ExpressionError) -> "Problem":
        at = min(error.column - 1, len(expression.rstrip()))
        before, after = expression[:at].rpartition("\n")[2], expression[at:].partition("\n")[0]
        line = expression.count("\n", 0, at) + 1
        place = f"Line {line}, column" if "\n" in expression.strip() else "Column"
        lead = "…" * (len(before) > _CONTEXT) + before[-_CONTEXT:]
        rest = after[1 : _CONTEXT + 1] + "…" * (len(after) > _CONTEXT + 1)
        return cls(f"{place} {len(before) + 1}: {error.message}", (lead, after[:1] or " ", rest))


Problems = dict[str, Problem]


def parsed(text: str, path: str, problems: Problems) -> classad.Expression | None:
    """None for blank text, and for text whose problem it has noted."""
    try:
        return classad.parse(text) if text.strip() else None
    except classad.ExpressionError as error:
        problems[path] = Problem.of_syntax(text, error)
        return None
