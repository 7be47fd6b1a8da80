"""A policy as one TOML file."""

import tomllib

import pydantic
import tomli_w

from gridconsole.policy.document import PolicyDocument
from gridconsole.ui.refusals import Refusal

CONTENT_TYPE = "application/toml; charset=utf-8"
MAX_FILE_BYTES = 1024**2


def as_file(document: PolicyDocument, pool_name: str, version: int) -> str:
    settings = document.model_dump(exclude_none=True)
    for table in (settings, *settings["groups"], *(slots for group in settings["groups"] for slots in group["slots"])):
        for name in [name for name, value in table.items() if value in ("", [], {})]:
            del table[name]
    heading = f"# The scheduling policy of pool {pool_name}, version {version}.\n"
    return heading + tomli_w.dumps(settings, multiline_strings=True)


def from_upload(content: bytes) -> PolicyDocument:
    _refuse_if_large(len(content))
    try:
        return from_file(content.decode())
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Refusal({"file": f"line {line} is not UTF-8; save the file with that encoding"}) from None


def from_file(text: str) -> PolicyDocument:
    _refuse_if_large(len(text))
    try:
        settings = tomllib.loads(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise Refusal({"file": f"is not valid TOML: {error}"}) from None
    except RecursionError:
        raise Refusal({"file": "is nested too deeply"}) from None
    if not settings:
        # Far more likely a failed export than a wish for the defaults.
        raise Refusal({"file": 'has no settings; for the default policy, write start = "true"'})
    try:
        return PolicyDocument.model_validate(settings)
    except pydantic.ValidationError as error:
        raise Refusal.from_pydantic(error.errors()) from None


def _refuse_if_large(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Refusal({"file": "must be at most 1 MiB"})
