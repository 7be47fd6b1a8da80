from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.notices import services, timing
from gridconsole.notices.forms import SettingsForm
from gridconsole.notices.models import End
from gridconsole.notices.requests import ChosenNotices, SettingsChange
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import Refusal
from gridconsole.ui.tables import ROWS_PER_PAGE


@page
def notices(request: HttpRequest, user: User) -> HttpResponse:
    tabs = {
        "all": services.listed(user),
        "unread": services.listed(user, unread=True),
        "failed": services.listed(user, end=End.FAILED),
    }
    if (shown := request.GET.get("show") or "all") not in tabs:
        raise Refusal({"show": f"must be one of {', '.join(tabs)}"})
    context = {
        "shown": shown,
        "counts": {name: found.count() for name, found in tabs.items()},
        "page": Paginator(tabs[shown], ROWS_PER_PAGE).get_page(request.GET.get("page")),
        "recipient": services.settings_of(user),
        "kept_days": timing.KEPT_FOR.days,
    }
    return render(request, "notices/notices.html", context)


@page
def follow(request: HttpRequest, user: User, notice_id: int) -> HttpResponse:
    notice = services.find(user, notice_id)
    services.mark_read(user, ChosenNotices(ids=[notice.id]))
    return redirect(notice.path)


@button
def mark_read(request: HttpRequest, user: User) -> HttpResponse:
    ids = [int(each) if each.isdecimal() and len(each) < 20 else each for each in request.POST.getlist("only")]
    services.mark_read(user, ChosenNotices.checked(ids=ids or None, all="all" in request.POST))
    return redirect(reverse("notices", query=request.GET))


@page
def notice_settings(request: HttpRequest, user: User) -> HttpResponse:
    def save(values: Values) -> HttpResponse:
        services.change_settings(user, SettingsChange.checked(**values))
        if "test" not in request.POST:
            messages.success(request, "Saved. This applies to jobs that end from now on.")
        elif not services.send_test(user):
            messages.success(request, f"Saved, and a test was sent to {values['address']}.")
        return redirect("notice-settings")

    recipient = services.settings_of(user)
    form = SettingsForm.of(request, initial={name: getattr(recipient, name) for name in SettingsForm.base_fields})
    ends = zip(End.labels, form["unread_on"], form["mail_on"], strict=True)
    context = {"recipient": recipient, "ends": ends, "between_mails_s": timing.between_mails().total_seconds()}
    return form.attempt(save) or form.page(request, "notices/settings.html", section="notices", **context)
