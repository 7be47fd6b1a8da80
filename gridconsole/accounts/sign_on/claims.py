"""Reading who someone is from a provider's verified claims."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gridconsole.accounts.sign_on.config import SignOn
from gridconsole.formats.text import one_line

_LONGEST = 255


@dataclass(frozen=True)
class Visitor:
    """Only the subject identifies them. At many providers they may choose the name and the address."""

    subject: str
    name: str
    email: str
    groups: frozenset[str]


def claim(claims: Mapping[str, Any], path: str) -> Any:
    """A claim's own name may hold dots, as Auth0's do. Otherwise they lead into it, as in `realm_access.roles`."""
    if path in claims:
        return claims[path]
    found: Any = claims
    for step in path.split("."):
        found = found.get(step) if isinstance(found, Mapping) else None
    return found


def visitor_from(claims: Mapping[str, Any], config: SignOn) -> Visitor:
    is_verified = claims.get("email_verified", True) in (True, "true")
    email = _shown(claims.get("email")) if is_verified else ""
    name = email if config.name_claim == "email" else _shown(claim(claims, config.name_claim))
    if config.name_domain and name.lower().endswith(f"@{config.name_domain}"):
        name = name.rpartition("@")[0]
    groups = claim(claims, config.groups_claim)
    groups = groups if isinstance(groups, list) else [groups]  # Some providers send a lone group bare.
    return Visitor(claims["sub"], name, email, frozenset(each for each in groups if isinstance(each, str)))


def _shown(value: object) -> str:
    return one_line(value)[:_LONGEST] if isinstance(value, str) else ""
