"""Combines two people's edits of one version."""

from typing import Any, TypeVar

from pydantic import BaseModel

from gridconsole.policy import changes
from gridconsole.policy.document import Entry, PolicyDocument, identity

Part = TypeVar("Part", bound=BaseModel)


def merged(base: PolicyDocument, mine: PolicyDocument, theirs: PolicyDocument) -> PolicyDocument:
    """Where both changed the same setting, mine holds. The entries of a list are told apart by name."""
    entries = {
        name: _entries(listed, getattr(mine, name), getattr(theirs, name))
        for name, listed in base
        if isinstance(listed, list)
    }
    return _settings(base, mine, theirs).model_copy(update=entries)


def overridden(base: PolicyDocument, mine: PolicyDocument, theirs: PolicyDocument) -> list[str]:
    """The subjects on which it matters whose change holds."""
    mine_first, theirs_first = merged(base, mine, theirs), merged(base, theirs, mine)
    their_subjects = {each.subject for each in changes.between(base, theirs)}
    contested = [each.subject for each in changes.between(mine_first, theirs_first)]
    # Entries that each of us added come out in either order, which overrides nothing.
    return [subject for subject in contested if subject in their_subjects or not subject.startswith(changes.ORDER_OF)]


def _settings(base: Part, mine: Part, theirs: Part) -> Part:
    edited: dict[str, Any] = {name: value for name, value in mine if value != getattr(base, name)}
    return theirs.model_copy(update=edited)


def _entries(base: list[Entry], mine: list[Entry], theirs: list[Entry]) -> list[Entry]:
    old, my, their = ({identity(each): each for each in entries} for entries in (base, mine, theirs))
    as_if_unmoved = [name for name in {**old, **my} if name in my]
    names = {**their, **my} if list(my) == as_if_unmoved else {**my, **their}
    return [entry for name in names if (entry := _entry(old.get(name), my.get(name), their.get(name)))]


def _entry(base: Entry | None, mine: Entry | None, theirs: Entry | None) -> Entry | None:
    if base and mine and theirs:
        return _settings(base, mine, theirs)
    return theirs if mine == base else mine
