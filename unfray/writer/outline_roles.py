"""Giving each line of an author's outline its role. What the lines leave open is a doubt, never a guess."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from unfray.writer.headings import is_sentence
from unfray.writer.outline_lines import Line, Role

CHAPTERS = ("chapter", "unnumbered")
_FORMS = ("heading", "bold", "plain", "item")  # the plainer the form, the likelier that the line is a note
_BACKGROUND = ("story", "general", "cast")
_UNKNOWN = "is neither a chapter nor background. End it with {chapter}, {volume} or {background}"


class Doubt(NamedTuple):
    line: Line
    cause: str


def looks_like_novel(lines: list[Line]) -> bool:
    """By the names of its parts, or by lists that hold notes and not titles."""
    if any(line.is_dotted for line in lines):
        return False
    for line in lines:
        if line.topic in ("story", "cast") and (line.form != "item" or line.labelled[1]):
            return True
        if line.heading and line.rank and re.search("(?i)[卷幕回楔]|尾声|番外|logue|^act", line.heading.label):
            return True
    labels = Counter(line.labelled[0] for line in lines if line.form == "item" and line.rank != "chapter")
    notes = sum(times for label, times in labels.items() if times > 1 or is_sentence(label))
    return 2 * notes > labels.total()


class Placing:
    """Sets the `role` of the lines that have none. A line that is left without one is a note of the entry above it."""

    def __init__(self, lines: list[Line], *, is_novel: bool) -> None:
        self.lines = [line for line in lines if line.form != "text" and line.role != "note"]
        self.is_novel = is_novel
        self.doubts: list[Doubt] = []
        self._settled = {line for line in lines if line.role}  # by the author's mark, or by a model
        self._places = {line: at for at, line in enumerate(self.lines)}
        self._labels = Counter(line.labelled[0] for line in self.lines)

    def place(self) -> list[Doubt]:
        if named := self._named_chapters():
            self._take_named(named)
        else:
            self._take_by_depth()
        if any(line.role in CHAPTERS for line in self.lines):
            self._place_the_rest()
            self._check_numbers()
        causes = {doubt.line: doubt for doubt in self.doubts if doubt.line not in self._settled}
        return sorted(causes.values(), key=lambda doubt: doubt.line.number)

    # Chapters that say that they are

    def _named_chapters(self) -> list[Line]:
        """The lines such as "第一章" that are dressed best. A list below a heading of background does not count."""
        free, above = [], None
        for line in self.lines:
            above = line if line.form == "heading" else above
            if not (line.form == "item" and above and above.topic in _BACKGROUND and above.depth > 1):
                free.append(line)
        has_headings = any(
            line.form == "heading" and line.depth > 1 and not line.topic and not line.rank for line in free
        )
        named = [line for line in free if line.rank == "chapter" and line.role in (None, "chapter")]
        named = named or [line for line in free if line.rank == "section" and not line.role and not has_headings]
        if not named and not has_headings:  # all may run on, as in "第一章沈舟捡到灯。"
            named = [line for line in free if line.heading and line.heading.rank == "chapter" and not line.role]
            named = named if [line.ordinal for line in named] == list(range(1, max(len(named), 2) + 1)) else []
        best = min((_FORMS.index(line.form) for line in named), default=0)
        named = [line for line in named if line.form == _FORMS[best]]
        if named and named[0].form == "item":
            return [line for line in named if line.depth <= named[0].depth]
        return [] if named and self._follows_untitled_peers(named) else named

    def _follows_untitled_peers(self, named: list[Line]) -> bool:
        """As when an author adds "## Chapter 3" to two headings without numbers."""
        first = named[0]
        peers = [line for line in self.lines[: self._places[first]] if line.depth == first.depth]
        before = sum(line.role == "chapter" or not (line.role or line.rank or line.topic) for line in peers)
        return first.form == "heading" and before > 0 and first.ordinal == before + 1

    def _take_named(self, named: list[Line]) -> None:
        """And the lines that are dressed otherwise, but carry a number that is missing."""
        for line in named:
            line.role = "chapter"
        following = dict(pairwise(named))
        last, upcoming, has_list = 0, named[0].ordinal, False
        for line in self.lines:
            if line.role == "chapter":
                if line.ordinal is not None:
                    last, has_list = line.ordinal, False
                    upcoming = following[line].ordinal if line in following else None
                continue
            is_peer = line.rank == "number" and line.form != "item" and line.depth == named[0].depth and last > 0
            is_missing = line.ordinal == last + 1 != upcoming and not line.role
            if (
                is_missing
                and line.form != "item"
                and (line.rank == "chapter" or (is_peer and not has_list and not line.topic))
            ):
                line.role, last = "chapter", last + 1
            elif is_missing and line.heading and line.heading.rank == "chapter" and line.form == named[0].form:
                self.doubts.append(Doubt(line, "may be a chapter or a note. End it with {chapter} or {note}"))
            has_list = has_list or is_peer

    # Chapters that are known by their place

    def _take_by_depth(self) -> None:
        """The outermost headings or items that are not the title, background or a volume."""
        entries = [
            line for line in self.lines if line.form != "plain" or line.role or line.topic or line.rank == "volume"
        ]
        if entries and self._is_title(entries):
            entries.pop(0).role = "title"
        has_contents = any(line.topic == "contents" and line.form != "item" for line in entries)
        is_divided = self._has_volumes(entries)
        found: list[Line] = []
        inside: Line | None = None  # the last entry whose contents are no chapters
        for line in entries:
            if inside and line.depth > inside.depth and not (inside.form == "plain" and self._restarts(line, inside)):
                continue
            is_volume = line.role == "volume" or (is_divided and line.rank == "volume" and not line.role)
            if is_volume or line.role == "title" or (line.topic == "contents" and not line.role):
                inside = None
            elif line.role or self._is_background(line, has_contents):
                inside = None if line.form == "plain" and line.labelled[1] else line
            elif line.form != "plain" or line.rank == "volume":
                found.append(inside := line)
        best = min((_FORMS.index(line.form) for line in found if line.rank != "unnumbered"), default=0)
        if any(line.role == "chapter" and line.is_literal for line in entries):
            best = 0
        self._take_peers([line for line in found if _FORMS.index(line.form) <= best], has_contents or is_divided)

    def _restarts(self, line: Line, label: Line) -> bool:
        """Whether a numbered list follows a label such as "人物：" without being its own."""
        if line.ordinal != 1 or line.rank != "number":
            return False
        return label.topic != "cast" or self.lines[self._places[line] - 1] is not label

    def _take_peers(self, found: list[Line], is_grouped: bool) -> None:
        counted = [line for line in found if line.rank == "number"]
        bare = [line for line in counted if line.has_bare_number and line.form == "heading"]
        if bare and (bare[0].ordinal not in (0, 1) or 2 * len(bare) <= len(found)):  # titles such as "1984"
            counted = [line for line in counted if not (line.has_bare_number and line.form == "heading")]
            for line in bare:
                line.is_literal = True
                del line.heading, line.rank
                line.ordinal = None
        is_counted = bool(counted) and counted[0].ordinal in (0, 1)
        grouped = self._grouped() if is_grouped else set(found)
        for line in found:
            if line.rank == "unnumbered":
                line.role = "unnumbered"
            elif line in grouped and (line.rank == "number" or not is_counted):
                line.role = "chapter"
            elif line.form == "item" and line.rank != "number" and line in grouped:
                self.doubts.append(Doubt(line, _UNKNOWN))

    def _grouped(self) -> set[Line]:
        """The lines in a volume, or below a heading such as "Chapters"."""
        grouped, group = set(), None
        previous = None
        for line in self.lines:
            if line.role == "volume" or (not line.role and (line.rank == "volume" or line.topic == "contents")):
                group, previous = line, None
            elif group and previous and line.depth <= group.depth < previous.depth and line.form != "plain":
                group = None
            elif group:
                grouped.add(line)
                previous = previous or (line if line.form != "plain" else None)
        return grouped

    def _is_title(self, entries: list[Line]) -> bool:
        first, *others = entries
        if first.role or first.form != "heading" or first.depth > 1 or first.rank in ("volume", "unnumbered"):
            return False
        if first.topic in ("contents", "cast"):
            return False
        if all(line.depth > 1 for line in others):
            return True
        # Word's title and its top headings are alike. The title has nothing below it.
        rest = self.lines[self._places[first] + 1 :]
        return rest[0].depth == 1 and len(rest) > 1 and rest[1].depth > 1

    def _has_volumes(self, entries: list[Line]) -> bool:
        """Acts or parts with no entries below them are themselves the chapters."""
        for line, after in pairwise(entries):
            if (line.role or line.rank) == "volume" and after.rank != "volume" and not after.topic:
                return True
        return False

    def _is_background(self, line: Line, has_contents: bool) -> bool:
        if line.topic == "title":
            return bool(line.labelled[1])
        if line.form == "plain":
            return line.topic in _BACKGROUND
        if not self.is_novel:
            return self._is_our_cast(line)
        return line.topic in _BACKGROUND and (has_contents or line.rank != "number")

    def _is_our_cast(self, line: Line) -> bool:
        """A tutorial may have a chapter on characters. Its cast stands first, as `as_markdown` writes it."""
        if line.words not in ("Characters", "人物") or line.form != "heading":
            return False
        at = self._places[line]
        is_first = at == 0 or (at == 1 and self.lines[0].role == "title")
        return is_first and at + 1 < len(self.lines) and self.lines[at + 1].form == "item"

    # All else

    def _place_the_rest(self) -> None:
        chapters = [line for line in self.lines if line.role in CHAPTERS]
        self._first, self._last = chapters[0].number, chapters[-1].number
        self._model = next((line for line in chapters if line.role == "chapter"), chapters[0])
        self._volumes = [line for line in self.lines if line.rank == "volume"]
        self._volume_depths = {line.depth for line in self._volumes if line.number < self._first}
        self._has_title = any(line.role == "title" for line in self.lines)
        owner = None  # the entry whose note the line would be
        for at, line in enumerate(self.lines):
            line.role = line.role or self._role_of(at, owner)
            self._has_title = self._has_title or line.role == "title"
            if line.role and line.role != "section":
                owner = line
        volumes = [line for line in self.lines if line.role == "volume"]
        if len(volumes) == 1 and volumes[0].rank != "volume":
            self.doubts.append(Doubt(volumes[0], "may be a volume or not. End it with {volume} or {background}"))

    def _role_of(self, at: int, owner: Line | None) -> Role | None:
        line = self.lines[at]
        in_chapter = owner is not None and owner.role in CHAPTERS
        is_below = owner is not None and line.depth > owner.depth and owner.role in (*CHAPTERS, "cast", "background")
        if line.topic == "title" and line.labelled[1] and line.number < self._first and not self._has_title:
            return "title"
        if line.rank == "volume":
            is_expected = line.depth in self._volume_depths and line.form != "item"
            if not is_below or is_expected or (not in_chapter and line.depth < self._model.depth):
                return "volume"
        if line.rank == "unnumbered" and self._is_extra(line):
            return "unnumbered"
        if in_chapter and (is_below or line.form != "heading"):
            return self._within_chapter(line, is_below=is_below)
        if owner and is_below and not self._breaks_out(line, owner):
            return None
        is_on_top = at == 0 and line.depth == 1 < self._model.depth and line.topic not in ("cast", "contents")
        if line.topic and line.form != "item" and not is_on_top:
            return self._by_topic(line, in_chapter=in_chapter)
        if at == 0 and not self._has_title and _may_be_title(line):
            return "title"
        if line.form != "heading":
            return None
        if not self._has_title and self._stands_above_all(line):
            return "title"
        if self._holds_chapters(at):
            return "volume"
        self.doubts.append(Doubt(line, _UNKNOWN))
        return "background"

    def _stands_above_all(self, line: Line) -> bool:
        """As the title does, even below a remark such as "Here is your outline:"."""
        return line.number < self._first and [each for each in self.lines if each.depth == 1] == [line]

    def _breaks_out(self, line: Line, owner: Line) -> bool:
        """Whether a line below a heading of background or of the cast opens a part of its own."""
        if line.form == "item":
            return False
        if line.topic == "contents":
            return not line.labelled[1]
        if line.topic == "cast":
            return line.form == "heading" or owner.role != "cast"
        return line.form == "heading" and owner.depth == 1 and line.depth <= self._model.depth

    def _holds_chapters(self, at: int) -> bool:
        following = (self.lines[index] for index in range(at + 1, len(self.lines)))
        entry = next((line for line in following if line.role or line.form == "heading"), None)
        return entry is not None and entry.role in CHAPTERS and entry.depth > self.lines[at].depth

    def _is_extra(self, line: Line) -> bool:
        """A label such as "尾声：" that chapter after chapter has is one of their notes."""
        is_recurring = self._labels[line.labelled[0]] > max(1, len(self._volumes))
        if is_recurring and line.form != "heading" and re.match("(?i)引子|尾声|序|prologue|epilogue", line.words):
            return False
        stands_alone = line.form in ("plain", "bold") and not line.labelled[1] and len(line.words) < 30
        return line.depth <= self._model.depth or stands_alone

    def _within_chapter(self, line: Line, *, is_below: bool) -> Role | None:
        is_unique = self._labels[line.labelled[0]] == 1
        if is_unique and not is_below and line.form != "item" and not line.labelled[1]:
            is_dressed_alike = line.form == "bold" or self._model.form in ("plain", "item")
            if is_dressed_alike and line.number > self._last and line.topic in _BACKGROUND and self.is_novel:
                return self._by_topic(line, in_chapter=True)
            if line.form == self._model.form == "bold" and not line.rank and not line.words.endswith((":", "：")):
                if line.topic and not self.is_novel:
                    return "unnumbered"
                self.doubts.append(Doubt(line, _UNKNOWN))
        is_entry = (
            line.form in ("heading", "item") or line.rank == "section" or (line.form, line.rank) == ("bold", "number")
        )
        return "section" if is_entry and line.words and not self.is_novel else None

    def _by_topic(self, line: Line, *, in_chapter: bool) -> Role:
        if line.topic == "contents":
            return "contents"
        is_peer = line.form == self._model.form != "plain" and line.depth <= self._model.depth
        if is_peer and not self.is_novel and not self._is_our_cast(line):
            return "unnumbered"
        if line.topic == "matter" and line.form == "heading":
            self.doubts.append(Doubt(line, _UNKNOWN))
        elif in_chapter and line.number < self._last and self._model.ordinal is None and line.topic != "cast":
            self.doubts.append(Doubt(line, "may be a chapter or background. End it with {chapter} or {background}"))
        return "cast" if line.topic == "cast" else "background"

    def _check_numbers(self) -> None:
        chapters = [line for line in self.lines if line.role == "chapter"]
        if all(line.ordinal == 1 and line.form == "item" and line.rank == "number" for line in chapters):
            return  # Markdown counts such a list itself
        last, place, may_restart = 0, 0, False
        for line in self.lines:
            may_restart = may_restart or line.role == "volume"
            if line.role != "chapter":
                continue
            if line.ordinal == 0 == place:
                line.role = "unnumbered"
                continue
            place += 1
            if line.ordinal is None or line.rank in ("volume", "unnumbered"):
                continue
            if line.ordinal not in (last + 1, place) and not (may_restart and line.ordinal == 1):
                cause = f"has the number {line.ordinal} where {last + 1} is due"
                self.doubts.append(Doubt(line, f"{cause}. Correct the numbers, or end it with {{chapter}} or {{note}}"))
            last, may_restart = line.ordinal, False


def _may_be_title(line: Line) -> bool:
    if line.form == "item":
        return False
    is_short = len(line.words) <= (60 if line.words.isascii() else 24)
    return line.form == "heading" or (
        is_short and not re.search("[:：，。]", line.words) and not is_sentence(line.words)
    )
