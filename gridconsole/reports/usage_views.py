"""The pages that say what has been used: a project's, and a pool's fair share."""

import time

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from gridconsole.accounts.allocation import day_of
from gridconsole.accounts.models import User
from gridconsole.accounts.pages import page
from gridconsole.accounts.projects import visible_project
from gridconsole.accounts.services import user_named
from gridconsole.pools.navigation import choose_pool, may_in
from gridconsole.reports.project_usage import usage_of
from gridconsole.reports.standing_words import explain
from gridconsole.reports.standings import standings
from gridconsole.ui.tables import ROWS_PER_PAGE


@page
def project(request: HttpRequest, user: User, name: str) -> HttpResponse:
    found, today = visible_project(user, name), day_of(time.time())
    usage, allocation = usage_of(found, today, user), found.allocation
    context = {
        "section": "projects",
        "project": found,
        "usage": usage,
        "busiest_day": max(usage.by_day, key=lambda day: day.units),
        "has_gpus": any(each.gpu_hours for each in usage.by_queue),
    }
    if allocation:
        context |= {
            "allocation": allocation,
            "state": allocation.state(today),
            "notice": allocation.notice(today),
            "is_held": allocation.holds_work(today),
        }
    return render(request, "reports/project.html", context)


@page
def fair_share(request: HttpRequest, user: User) -> HttpResponse:
    pool = choose_pool(request).one_pool
    subject = user_named(request.GET.get("user") or user.username)
    policy, rows = standings(pool, subject, time.time())
    context = {
        "pool": pool,
        "may": may_in(user, pool.id),
        "policy": policy,
        "subject": subject.username,
        "own": [(row, explain(row, policy, user.username)) for row in rows if row.user == subject.username],
        "page": Paginator(rows, ROWS_PER_PAGE).get_page(request.GET.get("page")),
    }
    return render(request, "reports/fair_share.html", context)
