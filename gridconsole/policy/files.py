"""A policy as one TOML file."""

import re
import tomllib
import unicodedata

import pydantic
import tomli_w

from gridconsole.formats import dotted_keys
from gridconsole.formats.quantities import exact_duration_s
from gridconsole.formats.text import utf8_text
from gridconsole.policy.document import PolicyDocument
from gridconsole.ui.refusals import Refusal

CONTENT_TYPE = "application/toml; charset=utf-8"
MAX_FILE_BYTES = 1024**2
_LONGEST_EXCERPT = 30
_WRITTEN_IN_FULL = {"start", "rank", "groups", "reservations"}  # Of the rest, only what is not the default.
_UNQUOTED = ("Invalid value", "Expected newline")


def as_file(document: PolicyDocument, pool_name: str, version: int) -> str:
    settings = document.model_dump(include=_WRITTEN_IN_FULL, exclude_none=True)
    settings |= document.model_dump(exclude=_WRITTEN_IN_FULL, exclude_defaults=True)
    for table in (settings, *settings["groups"], *(slots for group in settings["groups"] for slots in group["slots"])):
        for name in [name for name, value in table.items() if value in ("", [], {})]:
            del table[name]
    for table in (settings, *settings.get("queues", ()), *settings.get("scavenging", ())):
        table |= {name: exact_duration_s(seconds) for name, seconds in table.items() if name.endswith("_s") and seconds}
    if document.caps:  # A cap that did not say whom it is on would be a puzzle.
        settings["caps"] = [{"per": cap.per, **cap.model_dump(exclude_defaults=True)} for cap in document.caps]
    heading = f"# The scheduling policy of pool {pool_name}, version {version}.\n"
    return heading + tomli_w.dumps(settings, multiline_strings=True)


def from_upload(content: bytes) -> PolicyDocument:
    _refuse_if_large(len(content))
    try:
        text = utf8_text(content)
    except ValueError as error:
        raise Refusal({"file": str(error)}) from None
    return from_file(text)


def from_file(text: str) -> PolicyDocument:
    _refuse_if_large(len(text))
    text = text.removeprefix("\ufeff")
    if line := dotted_keys.line_of_long_key(text):
        raise Refusal({"file": f"line {line}: {dotted_keys.TOO_LONG}"})
    try:
        settings = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Refusal({"file": f"is not valid TOML: {error}{_likely_cause(text, str(error))}"}) from None
    except ValueError:
        raise Refusal({"file": "has a number with too many digits"}) from None
    except RecursionError:
        raise Refusal({"file": "is nested too deeply"}) from None
    if not settings:
        # Far more likely a failed export than a wish for the defaults.
        raise Refusal({"file": 'has no settings; for the default policy, write start = "true"'})
    try:
        return PolicyDocument.model_validate(settings)
    except pydantic.ValidationError as error:
        raise Refusal.from_pydantic(error.errors()) from None


def _likely_cause(text: str, complaint: str) -> str:
    """The parser says only where it stopped, and what stands there may be invisible or look right."""
    if not (place := re.search(r"at line (\d+), column (\d+)", complaint)):
        return ""
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :].removesuffix("\r")
    if not rest[:1].isascii():
        return f"; there is a {unicodedata.name(rest[0], 'special character').lower()} there"
    advice = "; names, sizes and expressions go in quotes" if complaint.startswith(_UNQUOTED) else ""
    return f", at {rest[:_LONGEST_EXCERPT]!r}{advice}" if rest else ""


def _refuse_if_large(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Refusal({"file": "must be at most 1 MiB"})
