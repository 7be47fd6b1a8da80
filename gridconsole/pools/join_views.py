"""The pages and downloads by which machines join."""

import re
import shlex
from collections import Counter

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, require_somewhere
from gridconsole.formats.text import counted
from gridconsole.pools import enrolment, installers, services
from gridconsole.pools.forms import offer_pools
from gridconsole.pools.join_forms import JoinForm
from gridconsole.pools.join_inputs import JoinAnswers, NewJoinLines
from gridconsole.pools.join_lines import join_lines
from gridconsole.pools.join_tables import JoinRequestTable, JoinTokenTable
from gridconsole.pools.navigation import choose_pool
from gridconsole.pools.selection import in_brief
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import Conflict


@page
def join(request: HttpRequest, user: User) -> HttpResponse:
    def show(**made: object) -> HttpResponse:
        table = JoinTokenTable.paged(request, enrolment.join_tokens(user))
        context = {"local": installers.reachable_only_locally(), "waiting": enrolment.join_requests(user).count()}
        return form.page(request, "pools/join.html", table=table, **context, **made)

    def make_line(values: Values) -> HttpResponse:
        wanted = NewJoinLines.checked(**{name: value for name, value in values.items() if value and name != "pool"})
        pool = services.pool_for(values["pool"] or next((each.name for each in own), None), user)
        token, secret = enrolment.create_join_token(user, pool.name, wanted)
        return show(token=token, lines=join_lines(secret, wanted.as_allowed_in(pool)))

    require_somewhere(user, Action.MANAGE_NODES)
    navigation = choose_pool(request)
    chosen, own = navigation.pool_name, [pool for pool in navigation.pools if pool.id in navigation.run_pool_ids]
    ticked = {"allow_upgrades": True, "allow_scavenging": True}
    form = JoinForm.of(request, initial={"pool": chosen, "node_name": request.GET.get("name"), **ticked})
    offer_pools(form.fields["pool"], own)
    return form.attempt(make_line) or show()


@button
def revoke_join_token(request: HttpRequest, user: User, token_id: int) -> HttpResponse:
    enrolment.revoke_join_token(user, token_id)
    messages.success(request, "The join token is revoked. Nodes that joined with it stay joined.")
    return redirect("join")


@button
def answer_join_request(request: HttpRequest, user: User, request_id: int) -> HttpResponse:
    enrolment.answer_join_request(user, request_id, approve=request.POST.get("answer") == "approve")
    return redirect("nodes")


@page
def join_requests(request: HttpRequest, user: User) -> HttpResponse:
    waiting = enrolment.join_requests(user)
    askers = Counter(waiting.values_list("node_id", flat=True))
    vacant = waiting.filter(node__online=False, node__is_console_host=False, node__credential_digest__isnull=False)
    plain = [request_id for request_id, node_id in vacant.values_list("id", "node_id") if askers[node_id] == 1]
    table = JoinRequestTable.paged(request, waiting, askers=askers)
    return render(request, "pools/join_requests.html", {"table": table, "plain": plain})


@button
def answer_join_requests(request: HttpRequest, user: User) -> HttpResponse:
    approve = request.POST.get("answer") == "approve"
    # One field may hold many, since Django takes only 1,000 fields.
    ids = [int(each) for each in re.findall("[0-9]{1,18}", " ".join(request.POST.getlist("ids")))]
    if not ids:
        messages.warning(request, "Tick the machines to answer first.")
        return redirect("join-requests")
    wanted = JoinAnswers.checked(ids=ids)
    online = enrolment.join_requests(user).filter(id__in=ids, node__online=True).values_list("node__name", flat=True)
    if approve and "confirmed" not in request.POST and (replaced := set(online)):
        context = {"ids": ids, "count": len(replaced), "names": in_brief(replaced), "section": "nodes"}
        return render(request, "pools/confirm_takeovers.html", context)
    try:
        names = enrolment.answer_join_requests(user, wanted, approve=approve)
    except Conflict as conflict:
        messages.warning(request, f"Nothing was approved: {conflict.problems['ids']}.")
    else:
        which = f": {in_brief(names)}" if names else ""
        messages.success(request, f"{'Approved' if approve else 'Refused'} {counted(len(names), 'machine')}{which}.")
    return redirect("join-requests")


@require_safe
def installer(request: HttpRequest, program: str) -> HttpResponse:
    context = {"url": shlex.quote(settings.PUBLIC_URL), "wheel": installers.WHEEL_NAME, "program": program}
    return render(request, "pools/install.sh", context, content_type="text/plain; charset=utf-8")


@require_safe
def powershell_installer(request: HttpRequest, program: str) -> HttpResponse:
    context = {"url": installers.powershell_text(settings.PUBLIC_URL), "wheel": installers.WHEEL_NAME}
    return render(
        request, "pools/install.ps1", context | {"program": program}, content_type="text/plain; charset=utf-8"
    )


@require_safe
def light_wheel(request: HttpRequest) -> HttpResponse:
    return HttpResponse(installers.light_wheel(), content_type="application/zip")
