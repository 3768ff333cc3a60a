"""Finding the lines of a manuscript at which its chapters and volumes begin."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import Literal

from unfray.writer.manuscript_lines import Line
from unfray.writer.outline_words import topic_of

Role = Literal["volume", "chapter", "unnumbered"]

_SHORTEST_CHAPTER = 200  # in characters, where nothing but its shortness marks a line as a title
_LONGEST_EPIGRAPH = 500


class Finder:
    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        self._places = {line: at for at, line in enumerate(lines)}
        self._times = Counter(line.words for line in lines)
        self._start = 0  # where the table of contents ends

    def roles(self) -> dict[Line, Role]:
        """In reading order. The clearest kind of heading that the manuscript has marks its chapters."""
        chapters = (
            self._labelled("chapter")
            or self._marked()
            or self._labelled("section")
            or self._counted()
            or self._labelled("volume")
            or self._titled()
        )
        roles: dict[Line, Role] = dict.fromkeys(chapters, "chapter")
        depth = max((line.depth for line in chapters), default=0)
        body = [line for line in self.lines if line.start >= self._start and line.words]
        for line in body:
            is_named = line.rank == "unnumbered" and (not depth or line.depth <= depth) and not self._is_listed(line)
            is_peer = depth == line.depth > 0 and line.start > chapters[0].start and line.rank != "volume"
            if is_named or (is_peer and line not in roles):
                roles[line] = "unnumbered"
        roles |= dict.fromkeys(self._volumes(body, roles, depth), "volume")
        return {line: roles[line] for line in body if line in roles}

    def after(self, line: Line) -> Line | None:
        at = self._places[line] + 1
        return self.lines[at] if at < len(self.lines) else None

    def _is_listed(self, line: Line) -> bool:
        """Whether another heading follows at once, as in a table of contents."""
        after = self.after(line)
        if not after or (line.depth and after.depth > line.depth):
            return not after and not line.depth and not line.follows_blank
        if after.rank == "number" and line.rank == "unnumbered":  # or it is the first of its numbered scenes
            return self._times[line.words] > 1 and self._places[line] == self._first_place(line.words)
        return after.rank in ("chapter", "volume", "unnumbered", line.rank)

    def _first_place(self, words: str) -> int:
        return next(at for at, line in enumerate(self.lines) if line.words == words)

    # By their labels

    def _labelled(self, rank: str) -> list[Line]:
        """The lines such as "第三章" in the author's usual style, and others where their number is missing."""
        found = self._without_contents([line for line in self.lines if line.rank == rank])
        styles = Counter(map(_style, found))
        if not styles:
            return []
        usual = max(styles, key=lambda style: (style[0], styles[style], style))
        chapters = [line for line in found if _style(line) == usual]
        following = dict(pairwise(chapters))
        taken, last, upcoming = [], 0, chapters[0].number
        for line in self.lines:
            if line.start < self._start or not line.heading or line.heading.rank != rank:
                continue
            if line.rank and _style(line) == usual:
                upcoming = following[line].number if line in following else None
            elif line.number != last + 1 or line.number == upcoming or not _may_fill(line, upcoming, chapters[0]):
                continue
            taken.append(line)
            last = line.number or 0
        return self._without_echoes(taken)

    def _without_contents(self, found: list[Line]) -> list[Line]:
        """A table of contents is a run of headings without prose, after which the first of them comes again."""
        run = 1
        while run < len(found) and not self._has_prose(found[run - 1], found[run]):
            run += 1
        again = [at for at in (run - 1, run) if 1 < at < len(found) and found[at].number == found[0].number]
        if not again or len({line.number for line in found[: again[0]]}) == 1:
            return found
        first = max(again, key=lambda at: _title_of(found[at]) == _title_of(found[0]))  # a volume may count anew
        self._start = self._last_entry(found[first - 1]).end
        return found[first:]

    def _last_entry(self, chapter: Line) -> Line:
        """Of a table of contents, which may name an epilogue after its last chapter."""
        at = self._places[chapter]
        listed = {_label_of(line) for line in self.lines[:at]}
        later = Counter(map(_label_of, self.lines[at + 1 :]))
        last = chapter
        while (line := self.after(last)) and line.rank in ("volume", "unnumbered"):
            if _label_of(line) in listed or later[_label_of(line)] < 2:
                break
            later[_label_of(line)] -= 1
            last = line
        return last

    def _has_prose(self, first: Line, second: Line) -> bool:
        between = self.lines[self._places[first] + 1 : self._places[second]]
        return any(not (line.heading or line.is_bare_title) for line in between)

    def _without_echoes(self, chapters: list[Line]) -> list[Line]:
        """Without a heading that is printed twice, and without a table of contents further down."""
        written = {line.words for line in chapters if self.after(line) and not self._is_listed(line)}
        kept: list[Line] = []
        for line in chapters:
            after = self.after(line)
            if kept and self.after(kept[-1]) is line and kept[-1].words == line.words:
                continue
            is_empty = not after or (self._is_listed(line) and after.words != line.words)
            if not (is_empty and line.words in written):
                kept.append(line)
        return kept

    # By other signs

    def _marked(self) -> list[Line]:
        """The outermost headings of Markdown that are not the title or volumes."""
        found = [line for line in self.lines if line.depth and line.words and topic_of(line.words) != "contents"]
        if found and self._is_title(found):
            found = found[1:]
        found = [line for line in found if line.rank not in ("volume", "unnumbered")]
        top = min((line.depth for line in found), default=0)
        outer = [line for line in found if line.depth == top]
        firsts = [self.after(line) for line in outer]
        if all(line and line.depth > top and line.rank != "number" for line in firsts):
            inner = min((line.depth for line in found if line.depth > top), default=0)
            return [line for line in found if line.depth == inner]
        return outer

    def _is_title(self, headings: list[Line]) -> bool:
        first, *others = headings
        if first.rank not in (None, "number") or first.number == 1 or self._places[first] > 5:
            return False
        is_alone = all(line.depth > first.depth for line in others) and (first.depth == 1 or bool(others))
        return is_alone or (bool(others) and self.after(first) is others[0] and others[0].depth == first.depth)

    def _counted(self) -> list[Line]:
        """Bare numbers of one style that count up, each with text below it."""
        chains: dict[object, list[Line]] = defaultdict(list)
        volume_at, above = -1, None
        for line in self.lines:
            volume_at = line.start if line.rank == "volume" else volume_at
            is_in_list = above is not None and above.rank == "number" and (above.number or 0) + 1 == line.number
            above = line
            if line.rank != "number" or not line.heading or is_in_list or self._is_listed(line) or not self.after(line):
                continue
            numeral = line.heading.numeral
            chain = chains[numeral.isdecimal(), numeral.isascii(), line.heading.label.replace(numeral, "")]
            last, number = chain[-1].number or 0 if chain else 0, line.number or 0
            may_begin = not chain or volume_at > chain[-1].start
            if (may_begin and number <= 1) or (chain and 0 < number - last <= 2):
                chain.append(line)
        early = (chain for chain in chains.values() if chain and self._covers_the_book(chain))
        return min(early, key=lambda chain: (len(chain) == 1, chain[0].start), default=[])

    def _covers_the_book(self, chain: list[Line]) -> bool:
        return self._places[chain[0]] < 3 or (len(chain) > 1 and 2 * chain[0].start < self.lines[-1].end)

    def _titled(self) -> list[Line]:
        """Lines in bold, or short lines without punctuation from the top on, as Word's bold headings arrive."""
        found = [line for line in self.lines if line.is_bold and line.is_bare_title]
        shortest = 1 if len(found) > 1 else _SHORTEST_CHAPTER
        if len(found) < 2:
            found = [line for line in self.lines if line.is_bare_title and line.follows_blank and not line.depth]
            found = [line for line in found if (after := self.after(line)) and after.follows_blank]
        ends = [*(line.start for line in found[1:]), self.lines[-1].end] if found else []
        found = [
            line
            for line, end in zip(found, ends, strict=True)
            if end - line.end >= shortest and not self._precedes_title(line)
        ]
        return found if len(found) > 1 and self._places[found[0]] < 5 else []

    def _precedes_title(self, line: Line) -> bool:
        after = self.after(line)
        return after is not None and after.is_bare_title

    def _volumes(self, body: list[Line], roles: dict[Line, Role], depth: int) -> list[Line]:
        """Those that a chapter follows. Parts that begin within a chapter are its own."""
        first = next((line.start for line in body if roles.get(line) == "chapter"), 0)
        headings = [line for line in self.lines if line.depth]
        title = headings[0] if headings and self._is_title(headings) else None
        found: list[Line] = []
        pending = None
        for line in body:
            if line in roles and pending:
                is_brief = line.start - pending.end < _LONGEST_EPIGRAPH
                if found or pending.start < first or (is_brief and pending.number != 1):
                    found.append(pending)
                pending = None
            elif line not in roles and line is not title:
                is_above = 0 < line.depth < depth and not topic_of(line.words)
                if is_above or (line.rank == "volume" and (not depth or line.depth <= depth)):
                    pending = line
        return found


def _style(line: Line) -> tuple[bool, bool, bool]:
    """Whether it is marked as a heading, has its label set apart, and starts at the margin."""
    heading = line.heading
    return bool(line.depth or line.is_bold), bool(heading and (heading.gap or not heading.rest)), not line.is_indented


def _title_of(line: Line) -> str:
    """Without the number of its page."""
    return (line.heading.rest if line.heading else "").rstrip("0123456789.…· \t\u3000").casefold()


def _label_of(line: Line) -> str:
    label = line.heading.label.casefold() if line.heading else ""
    return label.rstrip("0123456789 \t") if line.rank == "unnumbered" else label


def _may_fill(line: Line, upcoming: int | None, usual: Line) -> bool:
    """A line that may be prose is a heading between the two numbers around its own, or if it is set as the others."""
    heading = line.heading
    assert heading is not None
    if line.rank and _style(line)[1]:
        return True
    is_alike = usual.heading is not None and usual.heading.gap == heading.gap != "" and _style(usual) == _style(line)
    is_due = upcoming == (line.number or 0) + 1 or (is_alike and not set(heading.rest) & set(",，"))
    return is_due and not heading.runs_on and len(heading.rest) <= 40
