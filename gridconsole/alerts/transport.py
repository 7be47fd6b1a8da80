"""The only use of apprise, which is imported on demand: with its plugins it takes half a second and 30 MB."""

import re
from typing import TYPE_CHECKING
from urllib.parse import unquote

from gridconsole.alerts.messages import Message
from gridconsole.formats.text import one_line

if TYPE_CHECKING:
    from apprise import NotifyBase

TIMEOUT_S = 20
_LONGEST_ERROR = 300
_SHORTEST_SECRET = 4
# By the name of the plugin's module, since one may have several schemes.
_ACT_ON_THIS_MACHINE = {"blink1", "dbus", "glib", "gnome", "macosx", "syslog", "windows"}
_NEED_FILES = {"fcm", "vapid"}
_FILE_OPTION = re.compile(r"pgp.*|keyfile|subfile")
# With these a failure would be hidden, or a send would outlast its claim on the destination.
_DELIVERY_OPTIONS = {"optional", "retry", "wait", "cto", "rto"}


def service_of(url: str) -> str:
    """Its name. Raises `ValueError`, which never quotes the URL, if that is not one that may be used."""
    return str(_plugin(url).service_name)


def send(url: str, message: Message, *, to: str = "") -> str:
    """What went wrong, or nothing. With `to`, the URL is a mail server's, and that address alone is sent plain text."""
    import apprise

    try:
        plugin = _plugin(url, to)
    except ValueError as error:
        return f"Its URL {error}."
    sender = apprise.Apprise(asset=plugin.asset)
    sender.add(plugin)
    with sender.notify(message.body, message.title, message.tone, body_format="text", timeout=TIMEOUT_S) as result:
        if result:
            return ""
        if result.timeout_count:
            return f"It did not answer within {TIMEOUT_S} s."
        said = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
    return one_line(_without_secrets(said, url))[:_LONGEST_ERROR] or "It did not accept the message."


def _plugin(url: str, to: str = "") -> "NotifyBase":
    import apprise
    from apprise.manager_plugins import NotificationManager
    from apprise.plugins import url_to_dict

    unreadable = ValueError("is not one that apprise can read, such as slack://TOKEN_A/TOKEN_B/TOKEN_C")
    try:
        parsed = url_to_dict(url)
    except Exception:  # Each of some two hundred plugins parses in its own way.
        raise unreadable from None
    if not parsed:
        raise unreadable
    plugin_class = NotificationManager()[parsed["schema"]]
    module = plugin_class.__module__.split(".")[2]
    parsed |= _only_to(to, module) if to else {}
    if module in _ACT_ON_THIS_MACHINE:
        raise ValueError("is for a service that acts on the console's own machine")
    if module in _NEED_FILES:
        raise ValueError("is for a service that reads its keys from files on the console's machine")
    for option in parsed.get("qsd", {}):
        if _FILE_OPTION.fullmatch(option):
            raise ValueError("has an option that reads keys from files on the console's machine")
        if option in _DELIVERY_OPTIONS:
            raise ValueError(f"must not have the option {option}, since the console times and retries messages itself")
    if not plugin_class.enabled:
        raise ValueError(f"is for {plugin_class.service_name}, which needs a Python package that is not installed")
    asset = apprise.AppriseAsset(app_id="gridconsole", app_desc="gridconsole", image_url_mask="", image_url_logo="")
    if (plugin := apprise.Apprise.instantiate(parsed, asset=asset)) is None:
        raise ValueError(f"lacks something that {plugin_class.service_name} needs, or has it in the wrong form")
    if any(isinstance(value, apprise.AppriseAttachment) and len(value) for value in vars(plugin).values()):
        raise ValueError("has an option, such as template, that reads a file on the console's machine")
    return plugin


def _only_to(address: str, module: str) -> dict[str, object]:
    if module != "email":
        raise ValueError("must start with mailto:// or mailtos://")
    return {"targets": [address], "cc": None, "bcc": None, "format": "text"}


def _without_secrets(text: str, url: str) -> str:
    """Any part of a URL may be its secret: for many services, the host is a token."""
    rest = url.partition("://")[2]
    parts = {form for part in re.split(r"[/:@?&=#,]", rest) for form in (part, unquote(part))}
    for part in sorted(parts, key=len, reverse=True):
        if len(part) >= _SHORTEST_SECRET:
            text = re.sub(re.escape(part), "…", text, flags=re.IGNORECASE)
    return text
