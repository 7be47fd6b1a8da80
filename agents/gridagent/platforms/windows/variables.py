"""A task's environment on Windows, where names ignore case and a submitter's Unix paths mean nothing."""

import re
from collections.abc import Mapping

_NAMES_A_PLACE = re.compile(r"SHELL|VIRTUAL_ENV|.*(PATH|HOME|DIRS?|_FILE|_PREFIX|_BUNDLE|_ROOT)")


def merged(account: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """The account's PATH follows the job's, since few programs start without the system's folders."""
    merged = {name.upper(): (name, value) for name, value in account.items()}
    own_path, path = merged.get("PATH", ("", ""))[1], ""
    for name, value in given.items():
        if name.upper() == "PATH":
            path = value
        elif not (value.startswith("/") and _NAMES_A_PLACE.fullmatch(name.upper())):
            merged[name.upper()] = name, value
    folders = [each for each in f"{path};{own_path}".split(";") if each and not each.startswith("/")]
    merged["PATH"] = "PATH", ";".join(dict.fromkeys(folders))
    return dict(merged[key] for key in sorted(merged))  # CreateProcess wants them in this order.
