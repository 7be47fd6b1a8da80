import msgspec
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_GET

from gridconsole.packages.offers import MAX_HELD, offer
from gridconsole.pools.enrolment import authenticate_node
from gridconsole.ui.refusals import Refusal


@require_GET
def packages(request: HttpRequest) -> JsonResponse:
    node = authenticate_node(request.headers.get("Authorization", ""))
    held = {name for name in request.GET.get("held", "").split(",") if name and name.isprintable()}
    if len(held) > MAX_HELD:
        raise Refusal({"held": f"must be at most {MAX_HELD:,} names"})
    return JsonResponse({"packages": msgspec.to_builtins(offer(node, held))})
