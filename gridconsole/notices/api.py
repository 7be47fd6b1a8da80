from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from gridconsole.accounts.permissions import signed_in
from gridconsole.notices import services
from gridconsole.notices.models import End, Notice, Recipient
from gridconsole.notices.requests import ChosenNotices, SettingsChange
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Notices"])


class NoticeOut(Schema):
    id: int
    job_id: int | None
    workflow_id: int | None
    name: str
    end: End = Field(description="A workflow that has stalled counts as failed.")
    title: str
    text: str
    url: str
    ended_at: datetime
    is_read: bool
    mail: Notice.Mail = Field(description="`unsent` if it was wanted, but could not be sent.")


class NoticesReadOut(Schema):
    count: int


class NoticeSettingsOut(Schema):
    address: str
    mail_on: list[End]
    unread_on: list[End]
    has_mail_server: bool
    sent_at: datetime | None
    error: str = Field(description="Why the last mail could not be sent, if it could not.")


class MailTestOut(Schema):
    delivered: bool
    error: str


class NoticeQuery(Paging):
    unread: bool = False
    end: End | None = None


@router.get("/notices", response=Page[NoticeOut])
def list_notices(request: HttpRequest, query: Query[NoticeQuery]) -> dict[str, Any]:
    """Your own, the latest first."""
    return query.of(services.listed(signed_in(request), unread=query.unread, end=query.end))


@router.post("/notices/read", response=NoticesReadOut)
def read_notices(request: HttpRequest, body: ChosenNotices) -> dict[str, int]:
    return {"count": services.mark_read(signed_in(request), body)}


@router.get("/notice-settings", response=NoticeSettingsOut)
def get_notice_settings(request: HttpRequest) -> Recipient:
    return services.settings_of(signed_in(request))


@router.patch("/notice-settings", response=NoticeSettingsOut)
def change_notice_settings(request: HttpRequest, body: SettingsChange) -> Recipient:
    """Changes only the fields given, for jobs that end from now on."""
    return services.change_settings(signed_in(request), body)


@router.post("/notice-settings/test", response=MailTestOut)
def test_mail(request: HttpRequest) -> dict[str, Any]:
    """Mails you now, and waits for the outcome."""
    error = services.send_test(signed_in(request))
    return {"delivered": not error, "error": error}
