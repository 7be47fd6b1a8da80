"""What agents do over plain HTTP: join, fetch inputs, and store output, results and checkpoints."""

from http import HTTPStatus

import msgspec
import pydantic
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from gridconsole import protocol
from gridconsole.accounts.secrets import bearer
from gridconsole.jobs import inputs
from gridconsole.jobs.download import BINARY, download
from gridconsole.jobs.output import store_chunk
from gridconsole.packages.offers import is_offered
from gridconsole.pools import enrolment
from gridconsole.pools.requests import Join
from gridconsole.results import bundles, handover
from gridconsole.storage.api import piece_in
from gridconsole.storage.models import Blob
from gridconsole.storage.reading import Stored
from gridconsole.storage.uploads import Position
from gridconsole.ui.refusals import NotFound, Refusal


@csrf_exempt
@require_POST
def join(request: HttpRequest) -> JsonResponse:
    enrolment.check_version(request.headers.get(protocol.VERSION_HEADER, ""))
    try:
        wanted = Join.model_validate_json(request.body)
    except pydantic.ValidationError as error:
        raise Refusal.from_pydantic(error.errors()) from None
    credential = bearer(request.headers.get("Authorization", ""))
    if enrolment.join(wanted, credential, request.META.get("REMOTE_ADDR", "")):
        return JsonResponse({"detail": f"Joined as {wanted.name}."})
    detail = (
        f"A node named {wanted.name} exists. Waiting for an operator to let this machine take it over, on the "
        "console's Nodes page, or with a token that readmits, for that node to go offline. To join as a new node "
        "instead, use --name."
    )
    return JsonResponse({"detail": detail}, status=HTTPStatus.ACCEPTED)


@csrf_exempt
@require_POST
def output(request: HttpRequest, attempt_id: int, stream: protocol.StreamName, offset: int) -> JsonResponse:
    node = enrolment.authenticate_node(request.headers.get("Authorization", ""))
    return JsonResponse({"stored": store_chunk(node, int(attempt_id), stream, int(offset), request.body)})


@require_GET
def blob(request: HttpRequest, digest: str) -> HttpResponseBase:
    """One that the node may not have looks the same as one that does not exist."""
    node = enrolment.authenticate_node(request.headers.get("Authorization", ""))
    may_fetch = inputs.node_may_fetch(node, digest) or is_offered(node, digest)
    if may_fetch and (found := Blob.objects.filter(digest=digest).first()):
        content = Stored(digest, found.size)
    elif result := handover.offered_to(node, digest):
        content = result.content
    else:
        raise NotFound(inputs.why_node_lacks_inputs(node) or "No job on this node needs this file.")
    return download(content, request.headers.get("Range", ""), digest, BINARY)


@require_GET
def handed(request: HttpRequest, job_id: str, index: str) -> JsonResponse:
    node = enrolment.authenticate_node(request.headers.get("Authorization", ""))
    return JsonResponse({"files": msgspec.to_builtins(handover.handed_to(node, int(job_id), int(index)))})


@require_GET
def shared(request: HttpRequest, job_id: str, digest: str) -> JsonResponse:
    node = enrolment.authenticate_node(request.headers.get("Authorization", ""))
    return JsonResponse({"size": inputs.size_for(node, int(job_id), digest)})


@csrf_exempt
@require_http_methods(["PUT"])
def bundle(request: HttpRequest, attempt_id: str, kind: protocol.BundleKind, digest: str) -> JsonResponse:
    node = enrolment.authenticate_node(request.headers.get("Authorization", ""))
    try:
        position = Position.model_validate(request.GET.dict())
    except pydantic.ValidationError as error:
        raise Refusal.from_pydantic(error.errors()) from None
    return JsonResponse({"stored": bundles.receive(node, int(attempt_id), kind, digest, position, piece_in(request))})
