"""The versions that a new job gets, and keeps."""

from collections.abc import Sequence

from gridconsole import protocol
from gridconsole.accounts.models import User
from gridconsole.ui.refusals import Refusal


def pin(user: User, names: Sequence[str]) -> list[protocol.Package]:
    """Each is `NAME` for the newest version, or `NAME@VERSION`. Refuses under `packages`."""
    raise Refusal({"packages": f"there is no package named {names[0]}"})
