from typing import Annotated

from pydantic import StrictStr

from gridconsole.ui.inputs import matching

Digest = Annotated[StrictStr, matching("[0-9a-f]{64}", "a SHA-256 in lower-case hexadecimal")]
