"""The pages that need no sign-in."""

from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET

from gridconsole.accounts import audit, links, services
from gridconsole.accounts.forms import PasswordForm, SignInForm
from gridconsole.accounts.models import User
from gridconsole.accounts.sign_on import admission, terms
from gridconsole.accounts.sign_on.config import SignOn
from gridconsole.ui.addresses import absolute
from gridconsole.ui.forms import Values
from gridconsole.ui.problems import problem
from gridconsole.ui.refusals import NotFound, Refusal

_LONGEST_DESTINATION = 2000


class _SignInPage(LoginView):
    template_name = "accounts/login.html"
    form_class = SignInForm

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        return super().get_context_data(**given) | _provider_button(self.get_redirect_url())


login = _SignInPage.as_view()


def _provider_button(destination: str) -> dict[str, Any]:
    # In full, since the provider sends the browser back to the public URL, and only that host's cookie comes along.
    url = absolute(reverse("sign-on")) + (f"?{urlencode({'next': destination})}" if destination else "")
    return {"provider": settings.SIGN_ON, "provider_url": url}


def locked_out(request: HttpRequest, *_: Any, **__: Any) -> HttpResponse:
    minutes = round(settings.AXES_COOLOFF_TIME * 60)
    detail = f"There were too many failed sign-ins for this name. Try again in {minutes} minutes."
    return problem(request, Refusal(detail, HTTPStatus.TOO_MANY_REQUESTS))


def _enter(request: HttpRequest, user: User) -> HttpResponse:
    """For one who has followed an admin's link, which vouches for them as the provider would."""
    terms.renew(user)
    auth.login(request, user, backend=settings.AUTHENTICATION_BACKENDS[-1])
    return redirect("overview")


def _sign_on_config() -> SignOn:
    if not settings.SIGN_ON:
        raise NotFound("This console has no single sign-on.")
    return settings.SIGN_ON


def _within_site(path: str) -> str:
    is_local = path.startswith("/") and path.isprintable() and url_has_allowed_host_and_scheme(path, None)
    return path if is_local and len(path) <= _LONGEST_DESTINATION else ""


def _sign_on_failed(request: HttpRequest, refusal: Refusal, destination: str) -> HttpResponse:
    context = {"form": SignInForm(request), "failure": refusal, "next": destination, **_provider_button(destination)}
    response = render(request, "accounts/login.html", context, status=refusal.status)
    response._has_been_logged = True  # type: ignore[attr-defined]  # With its cause, which Django's line would lack.
    return response


@require_GET
def begin_sign_on(request: HttpRequest) -> HttpResponse:
    """Reached by a link: the content policy would stop a form from being redirected to the provider."""
    config, destination = _sign_on_config(), _within_site(request.GET.get("next", ""))
    from gridconsole.accounts.sign_on.provider import Provider

    try:
        return HttpResponseRedirect(Provider(config).begin(request, links.sign_on_callback(), destination))
    except Refusal as refusal:
        return _sign_on_failed(request, refusal, destination)


@require_GET
def finish_sign_on(request: HttpRequest) -> HttpResponse:
    config, destination = _sign_on_config(), ""
    from gridconsole.accounts.sign_on.provider import Provider

    try:
        visitor, destination = Provider(config).finish(request)
        user = admission.admit(visitor, config)
    except Refusal as refusal:
        return _sign_on_failed(request, refusal, destination)
    auth.login(request, user, backend=settings.AUTHENTICATION_BACKENDS[-1])
    return HttpResponseRedirect(destination or reverse("overview"))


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
