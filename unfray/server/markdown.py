"""The route that renders Markdown for the page."""

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from unfray.rendering.workers import RenderPool

MOST_TEXTS = 200
MOST_CHARACTERS = 200_000


class Texts(BaseModel):
    texts: list[str] = Field(max_length=MOST_TEXTS)


def add_markdown_route(router: APIRouter) -> None:
    pool = RenderPool()
    router.on_shutdown.append(pool.close)

    @router.post("/markdown", include_in_schema=False)  # the page's own, and so free to change with it
    async def render_markdown(body: Texts) -> Response:
        if sum(map(len, body.texts)) > MOST_CHARACTERS:
            raise HTTPException(413, f"The texts hold more than the limit of {MOST_CHARACTERS:,} characters.")
        return Response(b"[%b]" % b",".join(await pool.render(body.texts)), media_type="application/json")
