"""The title of a thread that nobody has named. It takes no model call."""

import re
from collections.abc import Iterable
from itertools import islice

from langchain_core.messages import BaseMessage

from unfray.messages.marks import marks_of, text_in
from unfray.text import one_line, terms

_LONGEST, _SHORTEST_SENTENCE = 60, 12  # characters
_QUESTIONS, _CHARACTERS = 3, 2000  # that are read

_FENCED = re.compile(r"^ *```.*?(?:```|\Z)", re.DOTALL | re.MULTILINE)
_LINE_MARKUP = re.compile(r"^ *(?:#{1,6}|>|[-*+]) +", re.MULTILINE)
_CLAUSE = re.compile(r".+?(?:[，。！？]+|[,.!?](?=\s)|\Z)", re.DOTALL)
_SENTENCE_END = re.compile(r"[。！？]+|[!?](?=\s)|(?<=\w{4})\.(?=\s)")
_GREETING_LENGTH = 12


def title_of(questions: Iterable[BaseMessage]) -> str:
    """From the first question that says more than a greeting, or else from the very first."""
    first = ""
    for text in map(_subject_of, islice(questions, _QUESTIONS)):
        if terms(text):
            return _shortened(_without_greeting(text))
        first = first or text
    return _shortened(first)


def _subject_of(question: BaseMessage) -> str:
    """On one line: the words that were typed, or else the code, or else the names of the files."""
    parts = [question.content] if isinstance(question.content, str) else question.content
    names = marks_of(question).get("attached", [])
    texts = (text_in(part, spoken_by_model=False) for part in parts[: len(parts) - len(names)])
    text = next(filter(str.strip, texts), "")[:_CHARACTERS]
    prose = _LINE_MARKUP.sub("", _FENCED.sub("", text))
    return one_line(prose.strip() or text or ", ".join(names), _CHARACTERS)


def _without_greeting(text: str) -> str:
    """A greeting is a short opening clause with no word to search for. A title that is short anyway keeps it."""
    if len(text.encode()) <= _LONGEST:
        return text
    while (clause := _CLAUSE.match(text)) and len(clause[0]) <= _GREETING_LENGTH and not terms(clause[0]):
        text = text[clause.end() :].lstrip()
    return text


def _shortened(text: str) -> str:
    """It ends with a sentence or a word, where that leaves enough."""
    if len(text) <= _LONGEST:
        return text
    if ends := [end.end() for end in _SENTENCE_END.finditer(text, _SHORTEST_SENTENCE, _LONGEST + 1)]:
        return text[: min(ends[-1], _LONGEST)]
    words = text[:_LONGEST].rpartition(" ")[0]
    return f"{words}…" if len(words) > _LONGEST // 2 else one_line(text, _LONGEST)
