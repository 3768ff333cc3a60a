"""A PDF as Markdown. PDFium gives lines; their sizes show the headings, and their gaps the paragraphs."""

import ctypes
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, pairwise
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from unfray.documents.document import Document, Unreadable

MAX_PAGES = 2_000

_HEADING = 1.15  # times the size of the body's type
_LONGEST_HEADING = 120
_PARAGRAPH = 1.25  # times the usual distance between lines
_WIDE = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_WITHIN_WIDE = re.compile(f"[{_WIDE}]{{2}}")
_LOOK_ALIKES = re.compile("[\u2f00-\u2fd5\uf900-\ufb06]")  # fonts give radicals for characters, and ligatures
_SPLIT_WORD = re.compile("[\x02\ufffe]")  # PDFium's mark for a hyphen at the end of a line


class _Line(NamedTuple):
    text: str
    size: int
    baseline: float
    right: float


def read(data: bytes) -> Document:
    with closing(_open(data)) as pdf:
        if len(pdf) > MAX_PAGES:
            raise Unreadable(f"has {len(pdf):,} pages, and at most {MAX_PAGES:,} can be read. Split it.")
        pages = [list(_lines(page)) for page in pdf]
        omissions = ["embedded files"] * bool(pdf.count_attachments()) + ["form fields"] * bool(pdf.get_formtype())
    if not any(pages):
        raise Unreadable("has no text. If it is a scan, run OCR on it first.")
    if blank := [number for number, lines in enumerate(pages, 1) if not lines]:
        omissions.append(f"no text on page{'s' * (len(blank) > 1)} {_ranges(blank)} (scanned or blank)")
    layout = _Layout(pages)
    return Document("\n\n".join("".join(layout.markdown(lines)) for lines in pages if lines), omissions)


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("is encrypted. Save a copy without the password.") from None
        raise Unreadable("is damaged. Download or export it again.") from None


def _lines(page: pdfium.PdfPage) -> Iterator[_Line]:
    with closing(page), closing(page.get_textpage()) as characters:
        codes = (raw.FPDFText_GetUnicode(characters, at) for at in range(characters.count_chars()))
        whole = "".join(chr(code) if 0 < code < 0x110000 else "\ufffd" for code in codes)
        for line in re.finditer(r"\S(?:[^\r\n]*\S)?", whole):
            first, last = line.start(), line.end() - 1
            size = min(_size(characters, first), _size(characters, last))
            baseline, right = _baseline(characters, first), characters.get_charbox(last, loose=True)[2]
            yield _Line(_plain(line[0]), size, baseline, right)


def _size(characters: pdfium.PdfTextPage, at: int) -> int:
    raw.FPDFText_GetMatrix(characters, at, matrix := raw.FS_MATRIX())
    return int(raw.FPDFText_GetFontSize(characters, at) * math.hypot(matrix.c, matrix.d) + 0.5)


def _baseline(characters: pdfium.PdfTextPage, at: int) -> float:
    raw.FPDFText_GetCharOrigin(characters, at, ctypes.c_double(), y := ctypes.c_double())
    return y.value


def _plain(text: str) -> str:
    paired = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _LOOK_ALIKES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), _SPLIT_WORD.sub("", paired))


def _ranges(numbers: list[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda each: each[1] - each[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


class _Layout:
    """The type sizes and the line spacing of a whole document."""

    def __init__(self, pages: list[list[_Line]]) -> None:
        sizes = Counter[int]()
        for line in (line for lines in pages for line in lines):
            sizes[line.size] += len(line.text)
        body = sizes.most_common(1)[0][0]
        larger = sorted((size for size in sizes if size > _HEADING * body), reverse=True)
        self._levels = {size: min(level, 6) for level, size in enumerate(larger, 1)}
        gaps = Counter(round(above.baseline - below.baseline) for lines in pages for above, below in pairwise(lines))
        self._spacing = next((gap for gap, _ in gaps.most_common() if body <= gap <= 2.2 * body), 1.2 * body)

    def markdown(self, lines: list[_Line]) -> Iterator[str]:
        margin = max(line.right for line in lines)
        yield self._marked(lines[0])
        for above, below in pairwise(lines):
            yield self._between(above, below, margin) + self._marked(below)

    def _marked(self, line: _Line) -> str:
        return f"{'#' * level} {line.text}" if (level := self._level(line)) else line.text

    def _level(self, line: _Line) -> int:
        return self._levels.get(line.size, 0) if len(line.text) <= _LONGEST_HEADING else 0

    def _between(self, above: _Line, below: _Line, margin: float) -> str:
        """Chinese wraps in the middle of words, which a line break would hide from a search."""
        if self._level(above) or self._level(below) or above.baseline - below.baseline > _PARAGRAPH * self._spacing:
            return "\n\n"
        is_full = above.right > margin - 2 * above.size and len(above.text) >= 15 and above.text[-1] not in "。！？："
        return "" if is_full and _WITHIN_WIDE.match(above.text[-1] + below.text[0]) else "\n"
