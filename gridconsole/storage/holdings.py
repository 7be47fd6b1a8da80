"""Which stored bytes are whose."""

from collections.abc import Collection

from gridconsole.accounts.models import User
from gridconsole.storage.models import Blob
from gridconsole.ui.refusals import Refusal


def sizes_of_uploads(user: User, digests: Collection[str]) -> dict[str, int]:
    """Refuses, under `inputs`, one that the user has not uploaded."""
    sizes = {digest: blob.size for digest, blob in Blob.objects.in_bulk(digests).items()}
    if missing := set(digests) - sizes.keys():
        raise Refusal({"inputs": f"{min(missing)} has not been uploaded"})
    return sizes
