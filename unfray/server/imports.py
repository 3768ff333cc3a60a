"""The route that imports a file of conversations."""

from tempfile import SpooledTemporaryFile

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from unfray.errors import InputError
from unfray.importing import import_file
from unfray.server.body import pieces_of
from unfray.server.codes import CodedError, CodedInputError
from unfray.server.limits import Limits
from unfray.server.route_class import caller
from unfray.server.threads import json_response
from unfray.store import ThreadStore

_MOST_AT_ONCE = 4
_FILE = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


def add_import_route(router: APIRouter, store: ThreadStore, limits: Limits) -> None:
    in_progress: set[str] = set()  # by user, since two imports of one file would each find its conversations new

    @router.post("/import", openapi_extra={"requestBody": _FILE})
    async def import_conversations(request: Request) -> Response:
        """The body is the file itself. Its conversations become the caller's threads, and join their memory."""
        identity = caller()
        if identity.user_id in in_progress or len(in_progress) >= _MOST_AT_ONCE:
            raise CodedError(429, "import_in_progress", "Another import is in progress. Wait for its end.")
        in_progress.add(identity.user_id)
        try:
            with SpooledTemporaryFile(limits.body_bytes) as file:
                async for piece in pieces_of(request, limits.import_bytes):
                    await run_in_threadpool(file.write, piece)
                file.seek(0)
                result = await run_in_threadpool(
                    import_file, store, file, user_id=identity.user_id, prefix=identity.prefix
                )
        except InputError as error:
            raise CodedInputError("bad_export", error) from None
        finally:
            in_progress.remove(identity.user_id)
        changed = {name: list(map(identity.shown, getattr(result, name))) for name in ("new", "updated")}
        return json_response(changed | {"unchanged": result.unchanged, "left_out": result.left_out})
