from django.http import HttpRequest
from ninja import Field, Path, Query, Router, Schema

from gridconsole.accounts.permissions import signed_in
from gridconsole.storage import services
from gridconsole.storage.requests import Digest
from gridconsole.storage.uploads import Position
from gridconsole.ui.rest import file_body

router = Router(tags=["Files"])


class UploadQuery(Position):
    name: str = Field("", max_length=4096, description="To know it by, on the Storage page.")


class ProgressOut(Schema):
    stored: int = Field(description="The offset to go on from. Once it is `size`, the file is verified and yours.")


def piece_in(request: HttpRequest) -> bytes:
    """`request.body` would stay with the request until the garbage collector came, and dozens of pieces with it."""
    return request.read()


@router.put(
    "/uploads/{digest}", response=ProgressOut, openapi_extra={"requestBody": file_body("application/octet-stream")}
)
def upload(request: HttpRequest, digest: Path[Digest], query: Query[UploadQuery]) -> dict[str, int]:
    """The body is the next piece of the file, of at most 4 MiB. An empty one asks how much is there already."""
    return {"stored": services.receive(signed_in(request), digest, query, piece_in(request), query.name)}
