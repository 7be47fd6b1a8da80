"""The pages that need no sign-in."""

from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from gridconsole.accounts import audit, links, services
from gridconsole.accounts.forms import PasswordForm
from gridconsole.accounts.models import User
from gridconsole.ui.forms import Values
from gridconsole.ui.problems import problem
from gridconsole.ui.refusals import Refusal

login = LoginView.as_view(template_name="accounts/login.html")


def locked_out(request: HttpRequest, *_: Any, **__: Any) -> HttpResponse:
    minutes = round(settings.AXES_COOLOFF_TIME * 60)
    detail = f"There were too many failed sign-ins for this name. Try again in {minutes} minutes."
    return problem(request, Refusal(detail, HTTPStatus.TOO_MANY_REQUESTS))


def _enter(request: HttpRequest, user: User) -> HttpResponse:
    auth.login(request, user, backend=settings.AUTHENTICATION_BACKENDS[-1])
    return redirect("overview")


@require_GET
def sign_in_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    if (
        isinstance(request.user, User)
        and request.user.id == user_id
        and not links.SIGN_IN.check_token(request.user, token)
    ):
        return redirect("overview")  # They followed it twice.
    user = links.SIGN_IN.user_of(user_id, token)
    audit.record(user, "used a sign-in link for", "user", user)
    return _enter(request, user)


def password_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    user = links.SET_PASSWORD.user_of(user_id, token)
    form = PasswordForm.of(request)
    del form.fields["current_password"]

    def choose(values: Values) -> HttpResponse:
        services.set_password(user, values["password"])
        response = _enter(request, user)
        messages.success(request, "Your password is set.")
        return response

    return form.attempt(choose) or form.page(request, "accounts/choose_password.html", account=user)
