"""Notices that jobs have ended: their records, and a method for each of their routes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, TypedDict, Unpack

from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transport import Transport

End = Literal["completed", "failed", "cancelled"]


class Notice(Struct):
    id: int
    job_id: int | None
    workflow_id: int | None
    name: str
    end: End
    title: str
    text: str
    url: str
    ended_at: datetime
    is_read: bool
    mail: Literal["unwanted", "waiting", "sent", "unsent"]


class NoticesRead(Struct):
    count: int


class NoticeSettings(Struct):
    address: str
    mail_on: list[End]
    unread_on: list[End]
    has_mail_server: bool
    sent_at: datetime | None
    error: str


class MailTest(Struct):
    delivered: bool
    error: str


class SettingsChange(TypedDict, total=False):
    address: str
    mail_on: Sequence[End]
    unread_on: Sequence[End]


class NoticeCalls(Transport):
    def notices(
        self, *, unread: bool = False, end: End | None = None, limit: int = 100, offset: int = 0
    ) -> Page[Notice]:
        return self._call(Page[Notice], "GET", "/notices", unread=unread, end=end, limit=limit, offset=offset)

    def read_notices(self, ids: Sequence[int] | None = None, *, all: bool = False) -> NoticesRead:
        """Marks them as read. Give `ids`, or `all`."""
        return self._call(NoticesRead, "POST", "/notices/read", {"ids": ids, "all": all})

    def notice_settings(self) -> NoticeSettings:
        return self._call(NoticeSettings, "GET", "/notice-settings")

    def change_notice_settings(self, **changes: Unpack[SettingsChange]) -> NoticeSettings:
        return self._call(NoticeSettings, "PATCH", "/notice-settings", changes)

    def test_mail(self) -> MailTest:
        return self._call(MailTest, "POST", "/notice-settings/test")
