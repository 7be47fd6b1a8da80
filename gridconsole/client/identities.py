"""People at the single sign-on provider, and the accounts that they are linked to."""

from datetime import datetime

from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transport import Transport


class Identity(Struct):
    id: int
    issuer: str
    subject: str
    name: str
    email: str
    user: str | None
    obstacle: str
    seen_at: datetime | None
    access_ends_at: datetime | None


class IdentityCalls(Transport):
    def identities(self, *, limit: int = 100, offset: int = 0) -> Page[Identity]:
        return self._call(Page[Identity], "GET", "/identities", limit=limit, offset=offset)

    def link_identity(self, user: str, subject: str) -> Identity:
        return self._call(Identity, "POST", "/identities", {"user": user, "subject": subject})

    def remove_identity(self, identity_id: int) -> None:
        self._send("DELETE", f"/identities/{identity_id}")
