"""What a site says about its OpenID Connect provider. Django's settings import this, so it imports no models."""

import ipaddress
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

PREFIX = "GRIDCONSOLE_OIDC_"
ANYONE = "*"
_ROLES = ("admin", "operator", "user")
_VARIABLES = {
    *("ISSUER", "CLIENT_ID", "CLIENT_SECRET", "LABEL", "SCOPES", "CA_FILE", "RECHECK_DAYS"),
    *("NAME_CLAIM", "NAME_DOMAIN", "TRUST_NAMES", "GROUPS_CLAIM", *(f"{role.upper()}_GROUPS" for role in _ROLES)),
}
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


@dataclass(frozen=True)
class SignOn:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    label: str
    scopes: str
    ca_file: str
    name_claim: str
    name_domain: str
    trusts_names: bool
    groups_claim: str
    groups: Mapping[str, tuple[str, ...]]  # By role, the highest first.
    recheck_days: int  # 0 is never.

    @property
    def decides_roles(self) -> bool:
        return bool(self.groups["admin"] or self.groups["operator"])

    def role_for(self, groups: frozenset[str]) -> str | None:
        """None for someone who may not sign in."""
        held = groups | {ANYONE}
        return next((role for role, wanted in self.groups.items() if not held.isdisjoint(wanted)), None)


def is_private(url: str) -> bool:
    """Whether what is sent to it is hidden from the network."""
    try:
        parts = urlsplit(url)
        if parts.scheme == "https":
            return bool(parts.hostname)
        host = parts.hostname or ""
        return parts.scheme == "http" and (host == "localhost" or ipaddress.ip_address(host).is_loopback)
    except ValueError:
        return False


def read(environment: Mapping[str, str]) -> SignOn | None:
    """None if no issuer is named. A `ValueError` names the variable at fault, and quotes no value."""
    given = {
        name.removeprefix(PREFIX): value.strip()
        for name, value in environment.items()
        if name.startswith(PREFIX) and value.strip()
    }
    if "ISSUER" not in given:
        return None
    if unknown := sorted(given.keys() - _VARIABLES):  # A misspelt list of admins would demote them all.
        raise ValueError(f"{PREFIX}{unknown[0]} is not a setting")
    if "CLIENT_ID" not in given:
        raise ValueError(f"{PREFIX}CLIENT_ID is needed along with {PREFIX}ISSUER")
    if "CA_FILE" in given and not os.path.isfile(given["CA_FILE"]):
        raise ValueError(f"{PREFIX}CA_FILE is not a file")
    issuer = _issuer(given["ISSUER"])
    scopes = given.get("SCOPES", "profile email").replace(",", " ").split()
    return SignOn(
        issuer=issuer,
        client_id=given["CLIENT_ID"],
        client_secret=given.get("CLIENT_SECRET", ""),
        label=given.get("LABEL") or urlsplit(issuer).hostname or "",
        scopes=" ".join(dict.fromkeys(["openid", *scopes])),
        ca_file=given.get("CA_FILE", ""),
        name_claim=given.get("NAME_CLAIM", "preferred_username"),
        name_domain=given.get("NAME_DOMAIN", "").removeprefix("@").lower(),
        trusts_names=_trust(given.get("TRUST_NAMES", "false").lower()),
        groups_claim=given.get("GROUPS_CLAIM", "groups"),
        groups=_groups_by_role(given),
        recheck_days=_days(given.get("RECHECK_DAYS", "30")),
    )


def _issuer(url: str) -> str:
    if not is_private(url) or re.search(r"[@?#\s]", url):
        raise ValueError(f"{PREFIX}ISSUER must be an https:// URL, such as https://login.example.org/realms/site")
    if "/.well-known/" in url:
        raise ValueError(f"{PREFIX}ISSUER must be the issuer itself, without /.well-known/openid-configuration")
    return url


def _trust(word: str) -> bool:
    if word not in (*_YES, *_NO):
        raise ValueError(f"{PREFIX}TRUST_NAMES must be true or false")
    return word in _YES


def _days(number: str) -> int:
    if not re.fullmatch("[0-9]{1,4}", number):
        raise ValueError(f"{PREFIX}RECHECK_DAYS must be a whole number from 0 to 9999")
    return int(number)


def _groups_by_role(given: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    groups = {role: _group_names(f"{role.upper()}_GROUPS", given) for role in _ROLES}
    if not any(groups.values()):
        raise ValueError(
            f"{PREFIX}USER_GROUPS must say who may sign in: some groups, or {ANYONE} for anyone the provider knows"
        )
    for role in ("admin", "operator"):
        if ANYONE in groups[role]:
            raise ValueError(f"{PREFIX}{role.upper()}_GROUPS must name groups, not {ANYONE}")
    return groups


def _group_names(variable: str, given: Mapping[str, str]) -> tuple[str, ...]:
    text = given.get(variable, "")
    if not text.startswith("["):
        return tuple(filter(None, map(str.strip, text.split(","))))
    try:  # For names that hold commas, as LDAP's do.
        names = json.loads(text)
    except ValueError:
        names = [None]
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"{PREFIX}{variable} must be names separated by commas, or a JSON list of names")
    return tuple(names)
