"""The versions that a new job gets, and keeps."""

import difflib
from collections.abc import Sequence

from gridconsole import protocol
from gridconsole.accounts.models import User
from gridconsole.packages.access import usable
from gridconsole.packages.models import Version
from gridconsole.ui.refusals import Refusal

_MOST_NAMED = 10


def pin(user: User, names: Sequence[str]) -> list[protocol.Package]:
    """Each is `NAME` for the newest version, or `NAME@VERSION`. Refuses under `packages`."""
    pinned: dict[int, Version] = {}
    for text in names:
        name, _, label = text.strip().partition("@")
        version = _version(user, name, label)
        if (other := pinned.setdefault(version.package_id, version)) != version:
            raise Refusal({"packages": f"a job can have only one version of a package, not {other} and {version}"})
    packages = [version.for_nodes for version in pinned.values()]
    by_variable: dict[str, str] = {}
    for each in packages:
        if (rival := by_variable.setdefault(each.variable, each.name)) != each.name:
            raise Refusal({"packages": f"{rival} and {each.name} cannot both be {each.variable}. Use one of them"})
    return packages


def _version(user: User, name: str, label: str) -> Version:
    if (package := usable(user).filter(name__iexact=name).first()) is None:
        near = difflib.get_close_matches(name, usable(user).values_list("name", flat=True), n=1)
        hint = f" (did you mean {near[0]}?)" if near else ""
        raise Refusal({"packages": f"there is no package named {name!r} that you may use{hint}"})
    if version := package.kept_versions().filter(label=label).first() if label else package.newest:
        version.package = package
        return version
    if not (labels := ", ".join(package.kept_versions().values_list("label", flat=True)[:_MOST_NAMED])):
        raise Refusal({"packages": f"{package} has no version yet"})
    if package.versions.filter(label=label).exists():
        raise Refusal({"packages": f"{package}@{label} has been removed (the latest are {labels})"})
    raise Refusal({"packages": f"{package} has no version {label!r} (the latest are {labels})"})
