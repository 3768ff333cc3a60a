"""A book as EPUB 3, with a file for each chapter, and the older table of contents for older readers."""

import io
import uuid
import zipfile
from datetime import UTC, datetime
from html import escape

from bs4 import Tag

from unfray.writer.edition import Edition

_XML = '<?xml version="1.0" encoding="utf-8"?>\n'
_CONTAINER = """<container version="1.0" xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>
<rootfile full-path="EPUB/book.opf" media-type="application/oebps-package+xml"/>
</rootfiles></container>"""
_STYLE = """body { line-height: 1.6; }
h1 { text-align: center; margin: 3em 0; }
pre { white-space: pre-wrap; font-size: 0.9em; }
table { border-collapse: collapse; }
th, td { border: 1px solid gray; padding: 0.2em 0.5em; }
nav ol { list-style: none; }
"""


def as_epub(edition: Edition) -> bytes:
    parts = _parts(edition)
    files = {str(block["id"]): name for name, blocks in parts.items() for block in blocks if block.has_attr("id")}
    for link in (link for block in edition.blocks for link in block.find_all("a")):
        if (address := str(link["href"])).startswith("#"):
            link["href"] = files[address[1:]] + address
    bodies = {name: "\n".join(map(str, blocks)) for name, blocks in parts.items()}
    bodies["title.xhtml"] = f"<h1>{escape(edition.title)}</h1>\n{bodies['title.xhtml']}"
    links = [(entry.level, f"{files[entry.id]}#{entry.id}", escape(entry.words)) for entry in edition.contents]
    links = links or [(1, "title.xhtml", escape(edition.title))]
    identifier = uuid.uuid5(uuid.NAMESPACE_OID, edition.title).urn  # a reader keeps its place in a book that grows

    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/epub+zip", zipfile.ZIP_STORED)
        archive.writestr("META-INF/container.xml", _XML + _CONTAINER)
        archive.writestr("EPUB/book.opf", _XML + _package(edition, identifier, list(parts)))
        archive.writestr("EPUB/toc.ncx", _XML + _ncx(edition, identifier, links))
        archive.writestr("EPUB/style.css", _STYLE + ("p { text-indent: 2em; }\n" * (edition.prose and edition.chinese)))
        for name, body in (bodies | {"nav.xhtml": _navigation(edition, links)}).items():
            archive.writestr(f"EPUB/{name}", _XML + _page(edition, body))
    return data.getvalue()


def _parts(edition: Edition) -> dict[str, list[Tag]]:
    """The blocks of each file. A novel's chapters may stand below volumes."""
    starts = {entry.id for entry in edition.contents if entry.level <= 1 + edition.prose}
    parts: list[list[Tag]] = [[]]
    for block in edition.blocks:
        if block.get("id") in starts:
            parts.append([])
        parts[-1].append(block)
    return {f"part{number}.xhtml" if number else "title.xhtml": blocks for number, blocks in enumerate(parts)}


def _page(edition: Edition, body: str) -> str:
    return f"""<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml" xmlns:epub="http://www.idpf.org/2007/ops" xml:lang="{edition.language}">
<head><title>{escape(edition.title)}</title><link rel="stylesheet" type="text/css" href="style.css"/></head>
<body>
{body}
</body></html>"""


def _package(edition: Edition, identifier: str, names: list[str]) -> str:
    items = "\n".join(f'<item id="{name}" href="{name}" media-type="application/xhtml+xml"/>' for name in names)
    spine = "\n".join(f'<itemref idref="{name}"/>' for name in names)
    return f"""<package xmlns="http://www.idpf.org/2007/opf" version="3.0" unique-identifier="id">
<metadata xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:identifier id="id">{identifier}</dc:identifier>
<dc:title>{escape(edition.title)}</dc:title>
<dc:language>{edition.language}</dc:language>
<meta property="dcterms:modified">{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}</meta>
</metadata>
<manifest>
<item id="nav" href="nav.xhtml" media-type="application/xhtml+xml" properties="nav"/>
<item id="ncx" href="toc.ncx" media-type="application/x-dtbncx+xml"/>
<item id="style" href="style.css" media-type="text/css"/>
{items}
</manifest>
<spine toc="ncx">
{spine}
</spine></package>"""


def _navigation(edition: Edition, links: list[tuple[int, str, str]]) -> str:
    items, depth = [], 0
    for level, address, words in links:
        before = "<ol>" if level > depth else "</li>" + "</ol></li>" * (depth - level)
        items.append(f'{before}<li><a href="{address}">{words}</a>')
        depth = level
    return f'<nav epub:type="toc"><h2>{edition.contents_title}</h2>{"".join(items)}{"</li></ol>" * depth}</nav>'


def _ncx(edition: Edition, identifier: str, links: list[tuple[int, str, str]]) -> str:
    points, depth = [], 0
    for number, (level, address, words) in enumerate(links, 1):
        label = f'<navLabel><text>{words}</text></navLabel><content src="{address}"/>'
        points.append(f'{"</navPoint>" * (depth - level + 1)}<navPoint id="n{number}" playOrder="{number}">{label}')
        depth = level
    return f"""<ncx xmlns="http://www.daisy.org/z3986/2005/ncx/" version="2005-1">
<head><meta name="dtb:uid" content="{identifier}"/></head>
<docTitle><text>{escape(edition.title)}</text></docTitle>
<navMap>{"".join(points)}{"</navPoint>" * depth}</navMap></ncx>"""
