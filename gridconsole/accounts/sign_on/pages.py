"""The pages on which admins approve and unlink a provider's people."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from gridconsole.accounts.forms import LinkForm
from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.requests import NewLink
from gridconsole.accounts.sign_on import identities
from gridconsole.ui.forms import Values


@page
def review(request: HttpRequest, user: User, identity_id: int) -> HttpResponse:
    identity = identities.find(identities.waiting(user), identity_id)

    def approve(values: Values) -> HttpResponse:
        link = identities.link if values["account"] == "existing" else identities.link_to_new_account
        link(user, NewLink.checked(user=values["user"], subject=identity.subject))
        messages.success(request, f"They can now sign in as {values['user']}.")
        return redirect("users")

    form = LinkForm.of(request, initial={"user": identity.name})
    context = {"identity": identity, "title": "Approve a sign-in", "verb": "Approve", "section": "users"}
    return form.attempt(approve) or form.page(request, "accounts/identity.html", **context)


@button
def remove(request: HttpRequest, user: User, identity_id: int) -> HttpResponse:
    account = identities.remove(user, identity_id).user
    messages.success(request, f"Unlinked {account}." if account else "Dismissed.")
    return redirect("users")
