from collections.abc import Callable
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.cache import add_never_cache_headers

from gridconsole.ui.problems import problem
from gridconsole.ui.refusals import Refusal


class PageMiddleware:
    """Turns a service's refusal into a page, and keeps live pages out of caches."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            field = next((name for name, value in request.GET.items() if "\0" in str(value)), "address")
            return problem(request, Refusal({field: "must not contain a NUL byte"}))
        response = self.get_response(request)
        if response.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
            allowed = response["Allow"]
            response = problem(request, Refusal(f"This address takes only {allowed}.", response.status_code))
            response["Allow"] = allowed
        add_never_cache_headers(response)
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        return problem(request, exception) if isinstance(exception, Refusal) else None
