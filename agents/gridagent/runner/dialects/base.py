"""The dialect that adds nothing."""

from gridagent.journal import Setup
from gridconsole.protocol import Task


class Dialect:
    def __init__(self, setup: Setup) -> None:
        pass

    def environment(self, task: Task, given: dict[str, str]) -> dict[str, str]:
        """`given` is all that the task would otherwise have, with PATH, PWD and GRID_SCRATCH, placeholders filled."""
        return given

    def command(self, interpreter: list[str], script: str) -> list[str]:
        """The script's own arguments follow this."""
        return [*interpreter, script]
