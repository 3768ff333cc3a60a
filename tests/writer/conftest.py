import json

import pytest

from unfray import ThreadStore, create_writer
from unfray.testing import ScriptedModel, author

THREAD = {"configurable": {"thread_id": "book"}}


class Desk:
    """A writer on a thread. `answers` maps words of a prompt to the model's reply, or to a function that makes it."""

    def __init__(self):
        self.answers, self._usual = {}, author()
        self.model = ScriptedModel(self._answer)
        self.graph = create_writer(self.model, checkpointer=ThreadStore(":memory:"))

    def _answer(self, request):
        reply = next((reply for words, reply in self.answers.items() if words in request[1].text), self._usual)
        reply = reply(request) if callable(reply) else reply
        return json.dumps(reply, ensure_ascii=False) if isinstance(reply, dict) else reply

    def __call__(self, said=None, **fields):
        self._asked = len(self.model.requests)
        given = {"messages": [said], **fields} if isinstance(said, str) else fields or said
        self.state = self.graph.invoke(given, THREAD)
        return self.state

    def reads(self, wish, chapter=0):
        self.answers["\nnew_book"] = {"wish": wish, "chapter": chapter}

    @property
    def prompts(self):
        """Those of the last run."""
        return [request[1].text for request in self.model.requests[self._asked :]]

    @property
    def texts(self):
        sections = {m.response_metadata.get("section"): m.text for m in self.state["messages"]}
        return [sections[str(row["chapter"])] for row in self.state["report"]]

    @property
    def reply(self):
        return self.state["messages"][-1].text


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def novel(desk):
    """Three chapters in Chinese."""
    desk(topic="雨夜的侦探", kind="novel", chapters=3, length=900)
    return desk
