"""Small files that must outlast a crash or a power cut."""

import os
from pathlib import Path


def remembered(path: Path, fresh_value: str) -> str:
    """What the file holds, writing `fresh_value` to it first if there is none."""
    if not path.exists():
        write_durably(path, fresh_value)
    return path.read_text("utf-8")


def write_durably(path: Path, text: str) -> None:
    draft = path.with_name(path.name + ".new")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
