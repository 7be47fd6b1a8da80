"""What the client raises."""

from collections.abc import Mapping


class GridError(Exception):
    """The console said no. `fields` maps each field at fault to what is wrong with it."""

    def __init__(self, detail: str, status: int | None = None, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.fields = dict(fields or {})


class Unreachable(GridError):
    """The console did not answer, or failed. Trying again later may work."""
