"""What a misspelt name was meant to be."""

from collections.abc import Iterable

_LONGEST_COMPARED = 100


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """By letters added, dropped or changed. difflib's measure finds GPUGPU less like GPGPU than like GPUs."""
    import regex  # Slow to load, and an agent seldom needs it.

    name = name[:_LONGEST_COMPARED].lower()
    most = 1 if len(name) < 4 else 2 if len(name) < 10 else 3
    pattern = regex.compile(f"(?:{regex.escape(name)}){{e<={most}}}", regex.BESTMATCH)
    alike = [
        (sum(found.fuzzy_counts), each)
        for each in candidates
        if abs(len(each) - len(name)) <= most and each.lower() != name and (found := pattern.fullmatch(each.lower()))
    ]
    return min(alike)[1] if alike else None
