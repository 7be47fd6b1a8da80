"""What comes before the command of a DAG's child. It is apart from the reader, which most commands never load."""

PROLOGUE = ["/bin/sh", "-c", 'eval "$TAKE_INPUTS"', "sh"]


def without_prologue(command: list[str]) -> list[str]:
    """As its file gave it."""
    if command[: len(PROLOGUE)] != PROLOGUE:
        return command
    ends = (at for at in range(len(PROLOGUE) + 2, len(command), 3) if command[at] == "--")
    return command[next(ends, -1) + 1 :]
