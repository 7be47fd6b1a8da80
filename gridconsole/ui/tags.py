"""Template tags and filters. Tables also call the filters directly."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from django import template
from django.conf import settings
from django.template.defaulttags import querystring
from django.utils.html import format_html, format_html_join

from gridconsole.formats import quantities, text
from gridconsole.ui.menu import Menu, menu_for

register = template.Library()
register.filter("counted", text.counted)
register.filter("bytes", quantities.format_bytes)
register.filter("exact_size", quantities.exact_size_mb)
register.filter("exact_duration", quantities.exact_duration_s)
register.filter("units", quantities.format_units)
register.filter("percent", quantities.format_percent)
register.filter("inert", text.inert)

_PROGRESS_ORDER = ("completed", "failed", "cancelled", "running")


class Segment(NamedTuple):
    amount: float
    state: str
    title: str
    tag: str = ""  # Written on the segment, where the bar is tall enough.


@register.filter
def size(mb: float | None) -> str:
    return "" if mb is None else quantities.format_size_mb(mb)


@register.filter
def duration(seconds: float | None) -> str:
    return "" if seconds is None else quantities.format_duration_s(max(0, seconds))


@register.filter
def moment(at: datetime | None) -> str:
    """In UTC, until the page's script puts it in the viewer's zone."""
    if at is None:
        return ""
    return format_html('<time datetime="{}">{}</time>', at.isoformat(), at.strftime("%Y-%m-%d %H:%M:%S UTC"))


@register.filter
def state(word: str) -> str:
    return format_html('<span class="state {0}">{0}</span>', word)


def bar(segments: Iterable[Segment], total: float, label: str) -> str:
    parts = [
        (each.state, f"{100 * each.amount / total:.3f}", each.title, each.tag)
        for each in segments
        if each.amount and total
    ]
    inside = format_html_join("", '<span class="{}" style="width:{}%" title="{}" data-tag="{}"></span>', parts)
    return format_html('<span class="bar" role="img" aria-label="{}">{}</span>', label, inside)


@register.filter
def gauge(used: float | None, total: float) -> str:
    return bar([Segment(min(used or 0, total), "running", "")], total, f"{(used or 0) / (total or 1):.0%}")


@register.filter
def progress(counts: Mapping[str, int]) -> str:
    segments = [Segment(counts[name], name, f"{counts[name]:,} {name}") for name in _PROGRESS_ORDER]
    label = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return bar(segments, sum(counts.values()), label)


@register.simple_tag
def zone_cookie() -> str:
    """Attributes that tell page.js where to leave the viewer's time zone."""
    return format_html(
        'data-zone-cookie="{}" data-cookie-path="{}"', settings.ZONE_COOKIE_NAME, settings.CSRF_COOKIE_PATH
    )


@register.simple_tag(takes_context=True)
def sidebar_menu(context: template.Context) -> Menu:
    nav, request = context["nav"], context["request"]
    here = context.get("section") or getattr(request.resolver_match, "url_name", "")
    without = ["scavenging"] if nav.pool and nav.pool.is_bridged else []
    without += ["share"] if nav.pool and "SHARE" in nav.pool.cannot else []
    return menu_for(getattr(request.user, "role", ""), nav.may, here, without)


@register.simple_tag(takes_context=True)
def to_page(context: template.Context, number: int, parameter: str) -> str:
    return querystring(context, None, **{parameter or "page": number})
