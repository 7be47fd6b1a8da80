from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool, StrictStr

from gridconsole.alerts.requests import Ids
from gridconsole.notices.models import End
from gridconsole.ui.inputs import Request, matching


def _in_order(ends: list[End]) -> list[End]:
    return [end for end in End if end in ends]


Ends = Annotated[list[End], Field(max_length=len(End)), AfterValidator(_in_order)]
Address = Annotated[
    StrictStr,
    Field(max_length=254),
    AfterValidator(str.strip),
    # Narrower than the standard, since apprise would send o'neil@example.org's mail to neil@example.org.
    matching(
        r"(?a)(\w[\w.+-]*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*)?",
        "one address, such as ada@example.org, of letters, digits and . _ + -",
    ),
]


class ChosenNotices(Request):
    ids: Ids | None = Field(None, description="Give this, or `all`.")
    all: StrictBool = False


class SettingsChange(Request):
    address: Address = Field("", description="Empty for no mail.")
    mail_on: Ends = Field([], description="The ends that are worth a mail, unless the job has its own `notify`.")
    unread_on: Ends = Field([], description="The ends that count as unread. The others are listed as read.")
