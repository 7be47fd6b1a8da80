"""What HTCondor's command and its bindings both submit, and both read back."""

_HELD = 5


def description(program: str, count: int) -> str:
    return f"executable = {program}\nshould_transfer_files = NO\nrequest_memory = 64\nqueue {count}\n"


def check(statuses: list[int]) -> int:
    """How many jobs are in the queue."""
    assert _HELD not in statuses, "A job is held."
    return len(statuses)
