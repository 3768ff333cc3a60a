"""A book as a Word file, with Word's own headings, lists, tables and table of contents."""

import io
from datetime import UTC, datetime
from typing import Any

import docx
from bs4 import Tag
from bs4.element import PageElement
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Pt
from docx.text.paragraph import Paragraph

from unfray.writer.edition import HEADINGS, Edition, blocks_in

_CODE, _INLINE_CODE = "Source Code", "Verbatim Char"  # the names that converters know
_DEEPEST_LIST = 8


def as_docx(edition: Edition) -> bytes:
    return _Writer(edition).write()


def _element(tag: str, *children: Any, **attributes: object) -> Any:
    """For what python-docx has no method of its own."""
    element = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): str(value) for name, value in attributes.items()})
    element.extend(children)
    return element


class _Writer:
    def __init__(self, edition: Edition) -> None:
        self.edition = edition
        self.document = docx.Document()
        self._end = self.document.add_paragraph()  # to append, python-docx would search the whole body each time
        self._lists = 100  # the last id of a list, above those of the template

    def write(self) -> bytes:
        properties = self.document.core_properties
        properties.title, properties.language = self.edition.title[:255], self.edition.language
        properties.author = properties.comments = ""
        properties.created = properties.modified = datetime.now(UTC)
        self._define_styles()
        self._paragraph("Title").add_run(self.edition.title)
        self._contents()
        for block in self.edition.blocks:
            self._block(block)
        self.document.element.body.remove(self._end._p)
        data = io.BytesIO()
        self.document.save(data)
        return data.getvalue()

    def _define_styles(self) -> None:
        styles = self.document.styles
        styles.add_style(_CODE, WD_STYLE_TYPE.PARAGRAPH).font.name = "Consolas"
        styles.add_style(_INLINE_CODE, WD_STYLE_TYPE.CHARACTER).font.name = "Consolas"
        styles.add_style("Hyperlink", WD_STYLE_TYPE.CHARACTER, builtin=True).font.underline = True
        for level in (1, 2, 3):
            style = styles.add_style(f"toc {level}", WD_STYLE_TYPE.PARAGRAPH, builtin=True)
            style.paragraph_format.left_indent, style.paragraph_format.space_after = Pt(18 * (level - 1)), Pt(3)
        styles["Heading 1"].paragraph_format.page_break_before = True
        if self.edition.chinese:
            for language in styles.element.xpath("w:docDefaults//w:lang"):
                language.set(qn("w:eastAsia"), "zh-CN")
            for language in self.document.settings.element.xpath("w:themeFontLang"):
                language.set(qn("w:eastAsia"), "zh-CN")
            if self.edition.prose:
                styles["Body Text"].paragraph_format.first_line_indent = Pt(22)  # two characters

    def _paragraph(self, style: str) -> Paragraph:
        paragraph = self._end.insert_paragraph_before()
        paragraph._p.style = style.replace(" ", "")  # its id: a look-up by name would take most of the time
        return paragraph

    def _contents(self) -> None:
        """A field that Word can update, which is filled with links so that it works before that."""
        if not self.edition.contents:
            return
        self._paragraph("TOC Heading").add_run(self.edition.contents_title)
        paragraphs = []
        for entry in self.edition.contents:
            paragraphs.append(paragraph := self._paragraph(f"toc {entry.level}"))
            paragraph._p.append(_element("hyperlink", paragraph.add_run(entry.words)._r, anchor=entry.id))
        instruction = _element("instrText")
        instruction.text = r'TOC \o "1-3" \h \z'
        opening = (_element("fldChar", fldCharType="begin"), instruction, _element("fldChar", fldCharType="separate"))
        for at, part in enumerate(opening, 1):
            paragraphs[0]._p.insert(at, _element("r", part))
        paragraphs[-1]._p.append(_element("r", _element("fldChar", fldCharType="end")))

    def _block(self, block: Tag, style: str = "Body Text", depth: int = 0) -> None:
        if block.name in HEADINGS:
            self._heading(block)
        elif block.name in ("ul", "ol"):
            self._list(block, depth)
        elif block.name == "table":
            self._table(block)
        elif block.name == "blockquote":
            for inner in blocks_in(block):
                self._block(inner, "Quote", depth)
        elif block.name == "pre":
            self._paragraph(_CODE).add_run(block.get_text().removesuffix("\n"))
        elif block.name == "hr":
            paragraph = self._paragraph("Normal")
            paragraph.add_run("* * *")
            paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        else:
            self._inline(self._paragraph(style), block)

    def _heading(self, heading: Tag) -> None:
        paragraph = self._paragraph(f"Heading {max(1, int(heading.name[1]) - 1)}")
        self._inline(paragraph, heading)
        if name := heading.get("id"):
            number = str(name).rpartition("_")[2]
            paragraph._p.insert(1, _element("bookmarkStart", id=number, name=name))
            paragraph._p.append(_element("bookmarkEnd", id=number))

    def _list(self, listing: Tag, depth: int) -> None:
        level = min(depth, _DEEPEST_LIST)
        numbering = self._numbering(listing, level)
        for item in listing.find_all("li", recursive=False):
            blocks = blocks_in(item)
            paragraph = self._paragraph("List Paragraph")
            paragraph._p.get_or_add_pPr().append(
                _element("numPr", _element("ilvl", val=level), _element("numId", val=numbering))
            )
            if blocks and blocks[0].name == "p":
                self._inline(paragraph, blocks.pop(0))
            for block in blocks:
                self._block(block, "List Continue", depth + 1)

    def _numbering(self, listing: Tag, level: int) -> int:
        """Each list has its own, so that it starts at its own number."""
        self._lists += 1
        is_ordered = listing.name == "ol"
        definition = _element(
            "lvl",
            _element("start", val=listing.get("start", "1")),
            _element("numFmt", val="decimal" if is_ordered else "bullet"),
            _element("lvlText", val=f"%{level + 1}." if is_ordered else "•"),
            _element("pPr", _element("ind", left=420 * (level + 1), hanging=420)),
            ilvl=level,
        )
        definitions = self.document.part.numbering_part.element
        definitions.insert(0, _element("abstractNum", definition, abstractNumId=self._lists))
        definitions.append(_element("num", _element("abstractNumId", val=self._lists), numId=self._lists))
        return self._lists

    def _table(self, source: Tag) -> None:
        rows = [row.find_all(["th", "td"]) for row in source.find_all("tr")]
        table = self.document.add_table(len(rows), len(rows[0]), "Table Grid")
        self._end._p.addprevious(table._tbl)
        table.rows[0]._tr.get_or_add_trPr().append(_element("tblHeader"))
        for row, cells in zip(table.rows, rows, strict=True):
            for cell, content in zip(row.cells, cells, strict=True):
                self._inline(cell.paragraphs[0], content, frozenset({"strong"} if content.name == "th" else ()))
        self._paragraph("Normal")  # or the next table would join this one

    def _inline(self, paragraph: Paragraph, node: PageElement, marks: frozenset[str] = frozenset()) -> None:
        if not isinstance(node, Tag):
            run = paragraph.add_run(str(node).replace("\n", " "))
            if marks:
                run.bold, run.italic, run.font.strike = (mark in marks or None for mark in ("strong", "em", "s"))
                run.style = _INLINE_CODE if "code" in marks else "Hyperlink" if "a" in marks else None
        elif node.name == "br":
            paragraph.add_run().add_break()
        else:
            before = len(paragraph._p)
            for child in node.children:
                self._inline(paragraph, child, marks | ({node.name} & {"strong", "em", "s", "code", "a"}))
            if node.name == "a":
                self._link(paragraph, str(node["href"]), paragraph._p[before:])

    def _link(self, paragraph: Paragraph, address: str, runs: list[Any]) -> None:
        link = _element("hyperlink", *runs)
        if address.startswith("#"):
            link.set(qn("w:anchor"), address[1:])
        else:
            link.set(qn("r:id"), self.document.part.relate_to(address, RELATIONSHIP_TYPE.HYPERLINK, is_external=True))
        paragraph._p.append(link)
