import asyncio

import pytest
from langchain_core.messages import AIMessage

from unfray.messages.marks import marked
from unfray.models.endpoint import Models
from unfray.testing import ScriptedModel
from unfray.writer.book import Book
from unfray.writer.outline import Outline
from unfray.writer.section_prompt import SectionPrompt, Shown


@pytest.fixture
def novel():
    """Makes a book. A chapter is its text, or a dict of its `text`, its outline's `summary`, and its marks."""

    def make(*chapters, cast=(), language="en"):
        given = [dict(each) if isinstance(each, dict) else {"text": each} for each in chapters]
        entries = [{"title": "T", "summary": each.pop("summary", "")} for each in given]
        people = [each if isinstance(each, dict) else {"name": each} for each in cast]
        outline = Outline.model_validate({"title": "T", "characters": people, "chapters": entries})
        book = Book("T", "novel", 1000, len(given), language, "", outline)
        for slot, marks in zip(book.slots, given, strict=True):
            if "text" in marks:
                book.written[slot.key] = marked(AIMessage(marks.pop("text")), **marks)
        return book

    return make


@pytest.fixture
def prompt_for():
    """Gives the prompt for a chapter of a book, by default the last, in a window of 8,000 tokens."""
    endpoint = asyncio.run(Models(ScriptedModel([], profile={"max_input_tokens": 8000})).endpoints())[0]
    assert endpoint.window == 8000

    def make(book, at=-1, note="", shown=Shown.ALL):
        parts = SectionPrompt(book, book.slots[at], note, endpoint).parts("", shown, copies=False)
        prompt = "\n\n".join(filter(None, parts))
        assert endpoint.estimator.text(prompt) < endpoint.budget
        return prompt

    return make
