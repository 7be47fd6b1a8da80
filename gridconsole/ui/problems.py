"""Answers for requests that went wrong: JSON for programs, a page for people."""

from http import HTTPStatus

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from gridconsole.ui.refusals import NotFound, Refusal

_FOR_PROGRAMS = ("/api/", "/agent/", f"{settings.URL_PREFIX}/api/", f"{settings.URL_PREFIX}/agent/")


def problem(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    if request.path.startswith(_FOR_PROGRAMS):
        fields = {field: text for field, text in refusal.problems.items() if field}
        return JsonResponse({"detail": str(refusal), "fields": fields}, status=refusal.status)
    context = {"title": HTTPStatus(refusal.status).phrase.capitalize(), "detail": str(refusal)}
    return render(request, "ui/problem.html", context, status=refusal.status)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if not request.path.startswith(f"{settings.URL_PREFIX}/"):
        return problem(request, NotFound(f"This console answers under {settings.PUBLIC_URL}."))
    return problem(request, NotFound("There is nothing at this address."))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        detail = (
            f"This console answers at {settings.PUBLIC_URL}, not under the name that you used. "
            "To change that, set GRIDCONSOLE_PUBLIC_URL or GRIDCONSOLE_ALLOWED_HOSTS."
        )
    else:
        detail = "The request could not be read."
    return problem(request, Refusal(detail, HTTPStatus.BAD_REQUEST))


def forgery_suspected(request: HttpRequest, reason: str = "") -> HttpResponse:
    detail = f"The form could not be verified. Go back, reload it and try again, at {settings.PUBLIC_URL}. ({reason})"
    return problem(request, Refusal(detail, HTTPStatus.FORBIDDEN))


def server_error(request: HttpRequest) -> HttpResponse:
    """Touches no database, which may be what failed."""
    detail = "The console failed to answer this. Its log says why."
    if request.path.startswith(_FOR_PROGRAMS):
        return JsonResponse({"detail": detail}, status=HTTPStatus.INTERNAL_SERVER_ERROR)
    page = render_to_string("ui/problem.html", {"title": "Something went wrong", "detail": detail})
    return HttpResponse(page, status=HTTPStatus.INTERNAL_SERVER_ERROR)
