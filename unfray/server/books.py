"""The routes that show a writer's book, give it as a file, and read an author's files."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, cast
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Request, Response

from unfray.decoding import decode
from unfray.documents import Document, format_of, read_document
from unfray.errors import InputError
from unfray.kinds import WRITER
from unfray.server.body import pieces_of
from unfray.server.book_view import view_of
from unfray.server.limits import Limits
from unfray.server.route_class import caller
from unfray.server.threads import json_response
from unfray.store import ThreadStore
from unfray.text import well_formed
from unfray.writer.book import Book
from unfray.writer.document import download
from unfray.writer.downloads import MEDIA_TYPES, Format
from unfray.writer.state import WriterState

_FILE = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
_NOT_IN_A_NAME = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*%\u200e\u200f\u202a-\u202e\u2066-\u2069]')
_LONGEST_NAME = 60  # characters, of up to four bytes. A file system allows 255 bytes

_readers = ThreadPoolExecutor(2, "unfray-documents")  # few, since each may start a process


def add_book_routes(router: APIRouter, store: ThreadStore) -> None:
    def state_of(thread_id: str) -> WriterState:
        info = store.info(caller().stored(thread_id))
        if info.kind != WRITER.name:
            raise HTTPException(404, "This thread is not a writer's.")
        return cast(WriterState, store.state(info.id))

    @router.get("/threads/{thread_id}/book")
    def read_book(thread_id: str, digests: Annotated[str | None, Query(max_length=4000)] = None) -> Response:
        """With `digests`, a list with commas, only the sections that have one of them come with their text."""
        return json_response(view_of(state_of(thread_id), None if digests is None else set(digests.split(","))))

    @router.get("/threads/{thread_id}/book/download")
    def download_book(thread_id: str, format: Format = "md") -> Response:
        """As far as it is written."""
        state = state_of(thread_id)
        if not state.get("order") or not (book := Book.of(state)).written:
            raise HTTPException(409, "Nothing of this book is written yet.")
        name = quote(_file_name(book.title), safe="")
        disposition = f"attachment; filename=book.{format}; filename*=UTF-8''{name}.{format}"
        headers = {"Content-Disposition": disposition}
        return Response(download(book, format), media_type=MEDIA_TYPES[format], headers=headers)


def add_text_route(router: APIRouter, limits: Limits) -> None:
    @router.post("/documents/text", openapi_extra={"requestBody": _FILE})
    async def read_text(request: Request) -> Response:
        """The body is the file itself, such as a manuscript. Gives its text, and stores nothing."""
        data = b"".join([piece async for piece in pieces_of(request, limits.body_bytes)])
        document = await asyncio.get_running_loop().run_in_executor(_readers, _document_in, data)
        return json_response({"text": document.text, "left_out": document.omissions})


def _document_in(data: bytes) -> Document:
    if format_of(data):
        return read_document(data, "The file")
    if not data.strip():
        raise InputError("The file is empty.")
    if (text := decode(data)) is None or "\0" in text:
        raise InputError("The file is not text, Markdown, DOCX or PDF.")
    return Document(text)


def _file_name(title: str) -> str:
    words = _NOT_IN_A_NAME.sub(" ", well_formed(title)).split()
    return " ".join(words)[:_LONGEST_NAME].strip(". ") or "book"
