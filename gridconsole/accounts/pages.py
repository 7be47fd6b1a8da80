"""What every page behind the sign-in is wrapped in."""

import functools
from collections.abc import Callable
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from gridconsole.accounts.permissions import signed_in

View = Callable[..., HttpResponse]


def page(view: View) -> View:
    """The view is passed the request, then its user."""

    @login_required
    @functools.wraps(view)
    def with_user(request: HttpRequest, **arguments: Any) -> HttpResponse:
        return view(request, signed_in(request), **arguments)

    return with_user


def button(view: View) -> View:
    return require_POST(page(view))
