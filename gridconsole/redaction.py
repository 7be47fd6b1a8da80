"""Keeping secrets out of logs and start-up errors. Django's settings import this, so it imports nothing of Django's."""

import logging
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

HIDDEN = "[hidden]"
# Blanking a shorter one would garble ordinary words, and so give it away. Inside a URL it is still hidden.
_SHORTEST_SECRET = 8
_PASSWORD_OPTION = r"[?&](?:password|pass|sslpassword)="
# What matches after the one group in each is a secret.
_SHAPES = [
    re.compile(shape)
    for shape in (
        r"\b((?:grid|join)_)[\w-]{43}(?![\w-])",
        r"(\bBearer )[\w.~+/=-]{16,}",
        r"(/(?:sign-in|set-password)/\d+/)[\w-]+",
        r"(://[^\s:/@]{0,200}:)[^\s/]{1,500}(?=@)",
        rf"({_PASSWORD_OPTION})[^\s&'\"]+",
    )
]


class Formatter(logging.Formatter):
    """Works on the finished line, so that it covers tracebacks and whatever a library chooses to say."""

    def __init__(self, secrets: Iterable[str], **options: Any) -> None:
        super().__init__(**options)
        self._secrets = sorted({each for each in secrets if len(each) >= _SHORTEST_SECRET}, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        for secret in self._secrets:
            line = line.replace(secret, HIDDEN)
        for shape in _SHAPES:
            line = shape.sub(rf"\1{HIDDEN}", line)
        return line


def passwords_in(*urls: str) -> list[str]:
    """Each as it is written and as it is meant."""
    written = [each for url in urls for each in re.findall(r"^[^/]*//[^:/]*:(.*)@", url)]
    written += [each for url in urls for each in re.findall(f"{_PASSWORD_OPTION}([^&]*)", url)]
    return [*written, *map(unquote, written)]


def unreadable_url(variable: str) -> ValueError:
    """A parser's own error quotes what it took for the port or the host, which is then a piece of the password."""
    return ValueError(f"{variable} cannot be read as a URL. In a password, write / ? # [ ] as %2F %3F %23 %5B %5D.")


def has_split_password(url: str) -> bool:
    """Whether a bare / in it would have the rest of the password taken for a path, and quoted in errors."""
    return bool(re.match(r"[^/]*//[^/]*:[^/]*(?<!@)/[^?]*@", url))
