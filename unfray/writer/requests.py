"""The two steps that take up what the author asks: `begin` for the input's fields, `understand` for words."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import BaseMessage

from unfray.messages.convert import type_of
from unfray.messages.marks import marked, marks_of, text_of
from unfray.models.endpoint import Models
from unfray.runtime.channels import Update
from unfray.runtime.step import Step
from unfray.sync_bridge import offload
from unfray.text import length
from unfray.writer import replies
from unfray.writer.book import Book
from unfray.writer.fields import revised
from unfray.writer.order import capped, digests_of, kinds_named, new_order, order_to_continue, text_in
from unfray.writer.outline import UnclearOutline
from unfray.writer.revision import Revision, section
from unfray.writer.sizes import Sizes, sizes_in
from unfray.writer.state import Order, WriterState
from unfray.writer.steering import answered, reply, steered
from unfray.writer.understanding import intent_of, kind_ordered, outline_meant

_BARE_SUBJECT = 3  # words. A topic this short, such as "MySQL", is a tutorial's


def awaits_understanding(state: WriterState) -> bool:
    unread = (m for m in state["messages"] if type_of(m) == "human" and not marks_of(m).get("read"))
    return bool(state.get("undecided") or state.get("unclear")) or any(unread)


@dataclass
class Requests:
    """Each public method is a node."""

    models: Models
    max_length: int | None = None

    async def begin(self, state: WriterState, step: Step) -> Update:
        new = step.new_input(read_mark="read")
        step.restart_usage()
        update: Update = {"by_message": bool(new), "scope": "book", "understood": "", "affected": []}
        with _undone_if_refused(state, step, new):
            if "order" in state:
                return self._capped(update | revised(state) | ({} if new else {"offer": None}))
            if state.get("manuscript") is not None:
                return self._capped(update | await offload(_continued, state, is_asked=bool(new)))
            topic = text_in(state, "topic") or state.get("undecided")
            order = self._capped(_ordered({**state, "topic": topic}, _said(new)))  # so a mistake costs no call
        is_plain = topic and (_knows_kind(state, topic) or length(topic) <= _BARE_SUBJECT or state.get("outline"))
        if is_plain and not order["unclear"]:
            return update | order | _read(new, order)
        return update | {"undecided": topic}

    async def understand(self, state: WriterState, step: Step) -> Update:
        new = step.new_input(read_mark="read")
        said = _said(new)
        with _undone_if_refused(state, step, new):
            if "order" not in state:
                update = await self._first_order(state, step, said)
            elif said:
                intent = answered(state, said) or await intent_of(said, Book.of(state), step.caller, self.models)
                update = {"offer": None} | steered(state, intent)
            else:
                update = {}
            if text := update.get("unclear") or state.get("unclear"):
                update |= await self._arranged(text, cast(WriterState, {**state, **update, "messages": []}), step)
            return self._capped(update) | _read(new, update)

    async def _first_order(self, state: WriterState, step: Step, said: str) -> Update:
        """A message may be answered with a question. A `topic` never is, since a program sent it."""
        earlier = (state.get("offer") or {}).get("said", "")
        topic = state.get("undecided") or f"{earlier}\n{said}".strip()
        may_ask, given = not state.get("undecided"), {**state, "topic": topic}
        sizes = _settled(sizes_in(earlier), sizes_in(said)) if may_ask else sizes_in(topic)
        if may_ask and sizes_in(said).disagree and not state.get("length"):
            return reply(replies.disagreeing(said, sizes), {"said": topic})
        if earlier and len(kinds := kinds_named(said)) == 1:
            given["kind"] = state.get("kind") or kinds[0]
        if not _knows_kind(given, topic):
            kind = await kind_ordered(topic, step.caller, self.models)
            if may_ask and kind == "none" and not state.get("outline"):
                return reply(replies.WHAT_BOOK.like(said), {"said": topic} if earlier or any(sizes) else None)
            if may_ask and kind in ("unclear", "none"):
                return reply(replies.WHICH_KIND.like(topic), {"said": topic})
            given["kind"] = kind if kind in ("novel", "tutorial") else None
        return _ordered(given, "", sizes)

    async def _arranged(self, text: str, state: WriterState, step: Step) -> Update:
        """The model's reading of an unclear outline is never written from before the author has seen it."""
        revision = Revision(state)
        revision.replace_outline(await outline_meant(text, revision.before.kind, step.caller, self.models))
        revision.order["digests"] = digests_of({"outline": text})
        return revision.continued() | {"unclear": None, "review_outline": True}

    def _capped(self, update: Update) -> Update:
        if "order" in update:
            capped(update["order"], self.max_length)
        return update


def _ordered(given: Mapping[str, Any], said: str, sizes: Sizes | None = None) -> Update:
    try:
        order, unclear = new_order(given, said, sizes=sizes), None
    except UnclearOutline as error:
        if not error.lines:
            raise
        order, unclear = new_order({**given, "outline": None}, said, sizes=sizes), given["outline"]
    return _begun(order, Book.with_sections(order, {})) | {"unclear": unclear}


def _continued(state: WriterState, *, is_asked: bool) -> Update:
    """Unless the author says how the manuscript goes on, it gains one chapter."""
    says_how = is_asked or any(state.get(name) for name in ("add_chapters", "chapters", "length", "outline"))
    order, chapters = order_to_continue(state if says_how else {**state, "add_chapters": 1})
    empty = Book.with_sections(order, {})
    own = {
        slot.key: section(
            empty, slot, each.text, heading=each.heading, first_key=slot.key, asked=length(each.text), edited=True
        )
        for slot, each in zip(empty.slots, chapters, strict=False)
    }
    return _begun(order, Book.with_sections(order, own)) | {"messages": list(own.values())}


def _begun(order: Order, book: Book) -> Update:
    fresh: Update = {"notes": {}, "undecided": None, "offer": None}
    return fresh | {"order": order, "outline": order["outline"], "understood": replies.ordered(book)}


def _knows_kind(given: Mapping[str, Any], topic: str) -> bool:
    return bool(given.get("kind")) or len(kinds_named(topic)) == 1


def _settled(earlier: Sizes, later: Sizes) -> Sizes:
    """An answer outranks the order that it clears up. Where they still disagree, the total stands."""
    sizes = Sizes(*(new or old for old, new in zip(earlier, later, strict=True)))
    return sizes._replace(length=None) if sizes.disagree and later.chapter_length and not later.length else sizes


def _said(new: Sequence[BaseMessage]) -> str:
    return "\n\n".join(dict.fromkeys(map(text_of, new))).strip()


def _read(new: Sequence[BaseMessage], update: Update) -> Update:
    read = [marked(message, read=True, understood=update.get("understood", "")) for message in new]
    return {"messages": [*read, *update.get("messages", ())]}


def _undone_if_refused(state: WriterState, step: Step, new: Sequence[BaseMessage]) -> AbstractContextManager[None]:
    before: Update = dict.fromkeys([*Sizes._fields, "kind", "language", "undecided", "unclear"])
    before["brief"] = state["order"]["brief"] if "order" in state else None
    before["outline"] = state["order"]["outline"] if "order" in state else None
    return step.undone_if_refused(new, before, last_node="finish")
