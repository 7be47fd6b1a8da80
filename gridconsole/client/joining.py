"""A method for each route by which machines are let in."""

from collections.abc import Sequence

from msgspec import Struct

from gridconsole.client.records import JoinRequest, JoinToken, NewJoinToken, Page
from gridconsole.client.transport import Transport, segment


class Answered(Struct):
    nodes: list[str]


class JoinCalls(Transport):
    def create_join_token(
        self,
        pool: str,
        *,
        expires_in_s: int | str = "1d",
        node_name: str | None = None,
        readmits: bool = False,
        monitor_only: bool = False,
        allow_upgrades: bool = False,
        allow_scavenging: bool = False,
    ) -> NewJoinToken:
        """With the lines that use it: for a shell, for systemd, for cloud-init and for PowerShell."""
        options = {"readmits": readmits, "monitor_only": monitor_only, "allow_upgrades": allow_upgrades}
        options["allow_scavenging"] = allow_scavenging
        body = {"expires_in_s": expires_in_s, "node_name": node_name} | {name: on for name, on in options.items() if on}
        return self._call(NewJoinToken, "POST", f"/pools/{segment(pool)}/join-tokens", body)

    def join_tokens(self, *, limit: int = 100, offset: int = 0) -> Page[JoinToken]:
        return self._call(Page[JoinToken], "GET", "/join-tokens", limit=limit, offset=offset)

    def revoke_join_token(self, token_id: int) -> None:
        self._send("DELETE", f"/join-tokens/{token_id}")

    def join_requests(self, *, limit: int = 100, offset: int = 0) -> Page[JoinRequest]:
        return self._call(Page[JoinRequest], "GET", "/join-requests", limit=limit, offset=offset)

    def answer_join_request(self, request_id: int, *, approve: bool) -> None:
        self._send("POST", f"/join-requests/{request_id}/{'approve' if approve else 'deny'}")

    def answer_join_requests(self, request_ids: Sequence[int], *, approve: bool) -> Answered:
        body = {"ids": list(request_ids)}
        return self._call(Answered, "POST", f"/join-requests/{'approve' if approve else 'deny'}", body)
