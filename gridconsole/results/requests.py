from typing import Annotated

from pydantic import BeforeValidator, Field, StrictInt

from gridconsole.formats.quantities import parse_size_mb
from gridconsole.ui.inputs import Request

_MAX_QUOTA_MB = 1024**4


class QuotaChange(Request):
    quota_mb: (
        Annotated[
            StrictInt,
            Field(ge=0, le=_MAX_QUOTA_MB),
            BeforeValidator(
                lambda value: parse_size_mb(value) if isinstance(value, str) else value,
                json_schema_input_type=int | str,
            ),
        ]
        | None
    ) = Field(description="MiB, or text such as `500G`. Null for the site's default.")
