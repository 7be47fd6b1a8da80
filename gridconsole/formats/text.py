"""Showing other people's text without letting it act."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]{0,32}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\))")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Drops terminal escape sequences and replaces other control characters, keeping tabs and line ends."""
    return _CONTROL.sub("\ufffd", _ESCAPE_SEQUENCE.sub("", text))


def one_line(text: str) -> str:
    return " ".join(inert(text).split())


def utf8_text(content: bytes) -> str:
    """Of a file that someone wrote. A `ValueError` names the line at fault."""
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8; save the file with that encoding") from None


def as_displayed(output: bytes) -> str:
    """Program output as a terminal would leave it: a line that redraws itself shows only its last state."""
    lines = inert(output.decode(errors="replace")).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def valid_unicode(text: str) -> str:
    """A file's name, an argument or a variable may hold bytes that are not UTF-8, which cannot be sent or stored."""
    return text.encode(errors="replace").decode()


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def shown(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:60]}…")
