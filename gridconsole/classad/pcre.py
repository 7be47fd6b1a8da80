"""Rewrites a PCRE pattern for the `regex` package, and estimates its cost before that package is trusted with it."""

import re
from typing import NamedTuple

from gridconsole.classad.limits import MAX_PATTERN_LENGTH, MAX_PATTERN_NESTING, LimitExceeded

_ESCAPE = rb"\\(?:Q.*?(?:\\E|\Z)|[xopPgk]\{\^?\w+\}|k<\w+>|x[0-9a-fA-F]{0,2}|[0-9]{1,3}|[pPg]\w|c.|.)"
_CLASS_MEMBER = re.compile(rb"\[:\^?[a-z]+:\]|" + _ESCAPE + rb"|.", re.DOTALL)
_PIECE = re.compile(
    rb"""
    (?P<comment>\(\?\#[^)]*\))
  | (?P<flags>\(\?[imsx]*(?:-[imsx]+)?[:)])
  | (?P<call>\(\?(?:R|[-+]?\d+|(?:&|P[=>])\w+)\)|\(\*[A-Z]+\))
  | (?P<open>\((?:\?(?:[=!>|]|<[=!]|P?<\w+>|\(\w+\)|(?=\(\?))|(?![?*])))
  | (?P<close>\))
  | (?P<repeat>(?:[*+?]|\{(?P<least>\d+)(?:,\d*)?\})[?+]?)
  | (?P<set>\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\Q.*?\\E|\\.|[^\]\\])*+\])
  | (?P<escape>"""
    + _ESCAPE
    + rb""")
  | (?P<invalid>[(\[\\])
  | (?P<plain>.)
    """,
    re.VERBOSE | re.DOTALL,
)
_SPELLINGS = {
    rb"\Z": rb"(?=\n?\Z)",
    rb"\z": rb"\Z",
    rb"\e": rb"\x1b",
    rb"\E": b"",
    rb"\h": rb"[\t \xa0]",
    rb"\H": rb"[^\t \xa0]",
    rb"\v": rb"[\n-\r\x85]",
    rb"\V": rb"[^\n-\r\x85]",
    rb"\N": rb"[^\n]",
}
_SPELLINGS_IN_SET = {rb"\h": rb"\t \xa0", rb"\v": rb"\n-\r\x85", b"[": rb"\[", b"]": rb"\]"}
_ASSERTIONS = frozenset(rb"^ $ \A \b \B \G \K \z \Z".split())
_SHARED_ESCAPES = b"aAbBdDfGKnrRsStwWX"

# `regex` prepares its search for a run of literals in cubic time, which no timeout interrupts: a third of a second
# for a thousand. An assertion that always holds ends the run.
_LONGEST_RUN = 24
_END_OF_RUN = rb"(?!\b\B)"


class Translation(NamedTuple):
    source: bytes
    unrolled_size: int  # `regex` copies what is repeated, once for each time that it must occur.
    widest_set: int
    repeats: bool


def translate(pattern: bytes, extended: bool) -> Translation:
    """Raises ValueError for a pattern that is not valid."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise LimitExceeded
    return _Translator(pattern, extended).translate()


class _Group:
    def __init__(self, extended: bool) -> None:
        self.extended = extended
        self.size = 0
        self.last_size = 0


class _Translator:
    def __init__(self, pattern: bytes, extended: bool) -> None:
        self.pattern = pattern
        self.position = 0
        self.groups = [_Group(extended)]
        self.output: list[bytes] = []
        self.run = 0
        self.widest_set = 1
        self.repeats = False

    def translate(self) -> Translation:
        while piece := _PIECE.match(self.pattern, self.position):
            self.position = piece.end()
            self.read(piece)
        if len(self.groups) > 1:
            raise ValueError("a group is not closed")
        return Translation(b"".join(self.output), self.groups[0].size, self.widest_set, self.repeats)

    def read(self, piece: re.Match[bytes]) -> None:
        text = piece[0]
        match "assertion" if text in _ASSERTIONS else piece.lastgroup:
            case "assertion":
                self.atom(_spelled(text))
                self.groups[-1].last_size = 0
            case "plain":
                self.plain(text)
            case "escape":
                self.escape(text)
            case "set":
                self.set(text)
            case "repeat":
                self.repeat(text, int(piece["least"] or text.startswith(b"+")))
            case "open":
                self.open(text)
            case "close":
                self.close()
            case "flags":
                self.flags(text)
            case "call":
                self.atom(text)
            case "invalid":
                raise ValueError("not a pattern")

    def atom(self, text: bytes, size: int = 1) -> None:
        self.run += 1
        if self.run > _LONGEST_RUN:
            self.output.append(_END_OF_RUN)
            self.run = 1
            size += 3
        self.output.append(text)
        self.groups[-1].size += size
        self.groups[-1].last_size = size

    def plain(self, character: bytes) -> None:
        if self.groups[-1].extended and character == b"#":
            self.position = self.pattern.find(b"\n", self.position) + 1 or len(self.pattern)
        elif character == b"|":
            self.output.append(character)
            self.groups[-1].size += 1
            self.groups[-1].last_size = 0
        elif not (self.groups[-1].extended and character.isspace()):
            # Left bare, a { could start one of the approximate matches that only `regex` has.
            self.atom(rb"\{" if character == b"{" else character)

    def escape(self, text: bytes) -> None:
        if text.startswith(rb"\Q"):
            for code in text[2:].removesuffix(rb"\E"):
                self.atom(_byte(code))
        elif text[1:2] in b"gk" and len(text) > 2:
            self.atom(rb"\g<%s>" % text[2:].strip(b"{}<>"))
        elif spelling := _spelled(text):
            self.atom(spelling)

    def set(self, text: bytes) -> None:
        members = _CLASS_MEMBER.findall(text[1:-1])
        width = len(members) - 2 * members[1:-1].count(b"-")
        self.widest_set = max(self.widest_set, width, len(members) // 3)
        spelled = b"".join(_SPELLINGS_IN_SET.get(member) or _spelled(member) for member in members)
        if spelled in (b"", b"^"):
            raise ValueError("an empty set")
        self.atom(b"[" + spelled + b"]", len(members))

    def repeat(self, text: bytes, least: int) -> None:
        group = self.groups[-1]
        if not group.last_size:
            raise ValueError("nothing to repeat")
        group.size += group.last_size * least + 1
        group.last_size = group.last_size * (least + 1) + 1
        self.repeats = self.repeats or not text.startswith(b"?")
        self.output.append(text)

    def open(self, text: bytes) -> None:
        if len(self.groups) > MAX_PATTERN_NESTING:
            raise LimitExceeded
        self.groups.append(_Group(self.groups[-1].extended))
        self.output.append(text)

    def close(self) -> None:
        if len(self.groups) == 1:
            raise ValueError("a ) closes nothing")
        size = self.groups.pop().size + 2
        self.groups[-1].size += size
        self.groups[-1].last_size = size
        self.output.append(b")")

    def flags(self, text: bytes) -> None:
        """Extended mode is applied here and hidden from `regex`, so that both see the same pieces."""
        on, _, off = text[2:-1].partition(b"-")
        others = (on.replace(b"x", b"") + b"-" + off.replace(b"x", b"")).removesuffix(b"-")
        if text.endswith(b":"):
            self.open(b"(?%s:" % others)
        elif others:
            self.output.append(b"(?%s)" % others)
        self.groups[-1].last_size = 0
        if b"x" in text:
            self.groups[-1].extended = b"x" not in off


def _spelled(piece: bytes) -> bytes:
    if piece.startswith(rb"\Q"):
        return b"".join(map(_byte, piece[2:].removesuffix(rb"\E")))
    if piece.startswith((rb"\x", rb"\o")):
        return _byte(int(piece[2:].strip(b"{}") or b"0", 16 if piece[1:2] == b"x" else 8))
    if piece.startswith(rb"\c") and len(piece) == 3:
        return _byte(piece.upper()[2] ^ 0x40)
    if len(piece) == 2 and piece[1:].isalpha() and piece not in _SPELLINGS and piece[1] not in _SHARED_ESCAPES:
        raise ValueError("an unknown escape")
    return _SPELLINGS.get(piece, piece)


def _byte(code: int) -> bytes:
    if not 0 <= code <= 255:
        raise ValueError("not a byte")
    return rb"\x%02x" % code
