"""The REST API: every app's routes, and one shape for every error."""

import json
from http import HTTPStatus
from importlib import metadata
from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.parser import Parser

from gridconsole.accounting import api as accounting
from gridconsole.accounts import api as accounts
from gridconsole.alerts import api as alerts
from gridconsole.bridges import api as bridges
from gridconsole.elastic import api as elastic
from gridconsole.health import api as health
from gridconsole.jobfiles import api as job_files
from gridconsole.jobs import api as jobs
from gridconsole.jobtemplates import api as templates
from gridconsole.ledger import api as ledger
from gridconsole.notices import api as notices
from gridconsole.packages import api as packages
from gridconsole.policy import api as policy
from gridconsole.policy import booking_api as bookings
from gridconsole.pools import api as pools
from gridconsole.pools import join_api as joining
from gridconsole.pools import node_action_api as node_actions
from gridconsole.reports import api as reports
from gridconsole.reports import scavenging_api as scavenging
from gridconsole.reports import usage_api as usage
from gridconsole.results import api as results
from gridconsole.results import storage_api as stored
from gridconsole.storage import api as storage
from gridconsole.tuning import api as tuning
from gridconsole.ui.openapi import DescribedAPI
from gridconsole.ui.problems import problem
from gridconsole.ui.refusals import Refusal
from gridconsole.upgrades import api as upgrades
from gridconsole.whatif import api as whatif
from gridconsole.workers import api as workers
from gridconsole.workflows import api as workflows


class ObjectParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        body = json.loads(request.body)
        if not isinstance(body, dict):
            raise ValueError("it is not an object")
        return body


api = DescribedAPI(
    title="gridconsole",
    version=metadata.version("gridconsole"),
    description="Send `Authorization: Bearer TOKEN`. An error is a 4xx whose `detail` names the field and the cause.",
    urls_namespace="api",
    auth=accounts.TokenAuth(),
    parser=ObjectParser(),
)
for _app in (
    job_files,
    jobs,
    workers,
    workflows,
    storage,
    results,
    stored,
    packages,
    templates,
    alerts,
    notices,
    pools,
    joining,
    upgrades,
    node_actions,
    health,
    elastic,
    bridges,
    policy,
    bookings,
    reports,
    usage,
    scavenging,
    ledger,
    accounting,
    whatif,
    tuning,
    accounts,
):
    api.add_router("", _app.router)


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return problem(request, refusal)


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    # A location starts with where the value came from and, for a body, the name of the view's argument.
    errors = [{**each, "loc": each["loc"][2 if each["loc"][0] == "body" else 1 :]} for each in error.errors]
    return problem(request, Refusal.from_pydantic(errors))


@api.exception_handler(AuthenticationError)
def _unauthenticated(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    text = "needs a valid API token, as `Bearer TOKEN`"
    response = problem(request, Refusal({"Authorization": text}, HTTPStatus.UNAUTHORIZED))
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(HttpError)
def _unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    cause = "it is nested too deeply" if isinstance(error.__cause__, RecursionError) else error.__cause__ or error
    return problem(request, Refusal({"body": f"must be a JSON object ({cause})"}, error.status_code))
