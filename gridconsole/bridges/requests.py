from pydantic import Field, StrictBool

from gridconsole.ui.inputs import Line, Request


class BridgeChange(Request):
    control: StrictBool = Field(description="It takes effect only if the bridge was started with `--allow-control`.")


class Applying(Request):
    digest: Line = Field(description="Of the comparison that you looked at. If that is out of date, it is a 409.")
