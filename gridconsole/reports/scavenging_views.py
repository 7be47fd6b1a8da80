"""The page of a pool's scavenged machines, and of the servers that could be."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Q, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.formats.text import counted
from gridconsole.jobs.models import Attempt, Claim
from gridconsole.policy import services
from gridconsole.policy.current import policy_of
from gridconsole.policy.requests import ServerChoice
from gridconsole.policy.scavenging import FOR_SERVERS
from gridconsole.pools.navigation import choose_pool, may_in
from gridconsole.reports.idleness import idleness
from gridconsole.ui.tables import ROWS_PER_PAGE


@page
def scavenging(request: HttpRequest, user: User) -> HttpResponse:
    pool = choose_pool(request).one_pool
    nodes = pool.nodes.filter(credential_digest__isnull=False).exclude(scavenging_rule="")
    is_open = Q(id__in=pool.nodes.accepting().values("id"))
    shown = Paginator(nodes.with_allocation().order_by("name"), ROWS_PER_PAGE).get_page(request.GET.get("page"))
    claims = Claim.objects.filter(node__pool=pool).values("id")
    live = Attempt.objects.filter(claim_id__isnull=False, claim_id__in=claims).exclude(suspension="")
    suspended = dict(live.values_list("node_id").annotate(Count("id")))
    report, rules = idleness(pool, timezone.now()), policy_of(pool.id).scavenging
    context = {
        "pool": pool,
        "may": may_in(user, pool.id),
        "rules": rules,
        "servers_rule": next((each for each in rules if each.name == FOR_SERVERS.name), FOR_SERVERS),
        "totals": nodes.aggregate(
            nodes=Count("id"),
            open=Count("id", filter=is_open),
            all_cpus=Sum("cpus", default=0),
            open_cpus=Sum("cpus", filter=is_open, default=0),
        ),
        "suspended": sum(suspended.values()),
        "page": shown,
        "rows": [(node, suspended.get(node.id, 0)) for node in shown],
        "report": report,
        "servers": Paginator(report.servers, ROWS_PER_PAGE).get_page(request.GET.get("servers")),
    }
    return render(request, "reports/scavenging.html", context)


@button
def start_scavenging(request: HttpRequest, user: User) -> HttpResponse:
    pool = choose_pool(request).one_pool
    choice = ServerChoice.checked(servers=request.POST.getlist("server") or None)
    version, names = services.scavenge_servers(user, pool, choice)
    saved = f"Saved as version {version.number} of the policy, which you can roll back."
    messages.success(request, f"Scavenging {counted(len(names), 'server')}. {saved}")
    return redirect(reverse("scavenging", query={"pool": pool.name}))
