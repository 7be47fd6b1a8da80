"""What `ledger/chore.html` calls."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.ledger import chores


@page
def progress(request: HttpRequest, user: User, chore_id: int) -> HttpResponse:
    chore = chores.find(user, chore_id)
    return JsonResponse({"is_over": chore.is_over, "progress": chore.progress, "doing": chore.doing})


@button
def cancel(request: HttpRequest, user: User, chore_id: int) -> HttpResponse:
    chores.cancel_as(user, chore_id)
    back = request.POST.get("next", "")
    return redirect(back if back.startswith("/") and url_has_allowed_host_and_scheme(back, None) else "overview")
