"""A Word file as Markdown, by way of mammoth's HTML."""

import io
import re
import zipfile
from collections.abc import Iterator

import mammoth
from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from unfray.documents.document import Document, Unreadable

MAX_UNPACKED = 30_000_000  # of its XML. Pictures are never unpacked

_STYLES = "p[style-name='Title'] => h1:fresh\ncomment-reference => sup"
_IGNORED = re.compile(r"unrecognised element was ignored: (?:\{.*\}|\w+:)?(\w+)")
_MARGINS = re.compile(r"word/(header|footer)\d*\.xml")
_PLAIN_NAMES = {"oMath": "formulas", "oMathPara": "formulas", "altChunk": "embedded documents"}
_MARKDOWN = MarkdownConverter(
    heading_style="atx",
    bullets="-",
    strip=["strong", "em", "img"],  # marks within a sentence would hide it from a search
    escape_asterisks=False,
    escape_underscores=False,
    table_infer_header=True,
)


def read(data: bytes) -> Document:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check(archive)
            result = mammoth.convert_to_html(io.BytesIO(data), style_map=_STYLES, convert_image=_empty_picture)
            page = BeautifulSoup(result.value, "html.parser")
            omissions = list(_omissions(archive, page, [warning.message for warning in result.messages]))
    except (Unreadable, MemoryError):
        raise
    except Exception:  # the zip, the XML and mammoth each have errors of their own
        raise Unreadable("is damaged. Open it in Word, and save it again.") from None
    if not page.get_text().strip():
        raise Unreadable("has no text. If it holds scanned pages, run OCR on them first.")
    for link in page.select("a:not([href]), a[href^='#']"):  # bookmarks, and the links to them
        link.unwrap()
    return Document(_MARKDOWN.convert_soup(page).strip(), omissions)


def _check(archive: zipfile.ZipFile) -> None:
    parts = (part for part in archive.infolist() if part.filename.endswith((".xml", ".rels")))
    if sum(part.file_size for part in parts) > MAX_UNPACKED:
        raise Unreadable(f"unpacks to more than {MAX_UNPACKED // 10**6} MB, not counting its pictures. Split it.")


def _empty_picture(_: object) -> list[object]:
    return [mammoth.html.element("img")]


def _omissions(archive: zipfile.ZipFile, page: BeautifulSoup, warnings: list[str]) -> Iterator[str]:
    if pictures := len(page.find_all("img")):
        yield f"{pictures} picture{'s' * (pictures > 1)}"
    names = archive.namelist()
    if any(b"</w:t>" in archive.read(name) for name in names if _MARGINS.fullmatch(name)):
        yield "page headers and footers"
    if any(name.startswith(("word/charts/", "word/diagrams/", "word/embeddings/")) for name in names):
        yield "charts, diagrams or embedded files"
    ignored = (found[1] for warning in warnings if (found := _IGNORED.search(warning)))
    yield from dict.fromkeys(_PLAIN_NAMES.get(name, f"the element {name}") for name in ignored)
