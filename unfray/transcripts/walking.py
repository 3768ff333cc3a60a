"""From a file's JSON values to its conversations. Each value's format is told from its keys."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from unfray.errors import InputError
from unfray.messages.marks import marks_of, reasoning_of, time_of
from unfray.messages.media import media_kind
from unfray.transcripts import dialects, lossless, sharegpt, wrappers
from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Conversation, Draft, Record, time_in
from unfray.transcripts.formats import (
    ai_society,
    anthropic,
    chatgpt,
    claude,
    deepseek,
    gemini,
    open_webui,
    responses,
    sessions,
    sillytavern,
)
from unfray.transcripts.settling import joined, settled, with_reasoning_apart
from unfray.transcripts.source import Item, as_input_error, on_line, plain_name

_PRODUCTS = (deepseek, chatgpt, claude, open_webui, ai_society)  # DeepSeek's would pass for ChatGPT's
_APIS = (gemini, responses, anthropic)
_WITHOUT_TAGS = (chatgpt.NAME, claude.NAME, deepseek.NAME)  # in their answers, a <think> is only spoken of
_READ_PARTS = ("text", "reasoning", "thinking", "tool_use", "tool_call", "function_call")
_TIMES = ("timestamp", "time", "datetime", "createdat", "createtime")


class Walker:
    def __init__(self, account: Account) -> None:
        self.account = account

    def conversations(self, items: Iterable[Item], format: str | None = None) -> Iterator[Conversation]:
        """The items are messages, or each holds conversations."""
        rest = iter(items)
        first = next(rest, None)
        if first is None or not _holds_conversation(first.value) or _is_exchange(first.value):
            yield from self._of_messages([first, *rest] if first else [], format)
            return
        for item in chain([first], rest):
            if isinstance(item.value, list):
                yield from self.conversations(item.parts(item.value))
            elif product := _product_of(item.value):
                yield from self._of_product(product, item)
            else:
                yield from self._of_wrapper(item)

    def counted(self, conversation: Conversation, format: str) -> Conversation:
        self.account.formats[format] += 1
        self.account.messages += len(conversation.messages)
        return conversation

    def _of_product(self, product: Any, item: Item) -> Iterator[Conversation]:
        """Nobody can mend an export. So one conversation that is damaged is reported, and the others are read."""
        title = item.value.get("title") or item.value.get("name") or "without a title"
        try:
            with as_input_error():
                conversation = self._finished(product.read(item.value, self.account), product.NAME)
        except InputError as error:
            self.account.leave(f"the conversation {title!r:.30} on line {item.line}: {error}")
            return
        self.account.leave_rest(item.value)
        if any(message.type != "system" for message in conversation.messages):
            yield self.counted(conversation, product.NAME)
        else:
            self.account.leave("an empty conversation")

    def _of_wrapper(self, item: Item) -> Iterator[Conversation]:
        with on_line(item.line), as_input_error():
            if not _holds_conversation(item.value):
                raise InputError("This stands among whole conversations, but has no list of 'messages'.")
            fields = wrappers.fields_of(item.value)
            is_ours = lossless.recognises(fields)
            rules = [message for record in wrappers.take_system(fields) for message in self._messages(record)[0]]
            values, format = wrappers.take_items(fields, self.account)
        is_titled = isinstance(fields.get("title"), str) and not (values and _holds_conversation(values[0]))
        title = fields.pop("title") if is_titled else ""
        self.account.leave_rest(fields)
        if is_ours:
            messages = [part.read(at, lossless.read) for at, part in enumerate(item.parts(values), 1)]
            yield self.counted(Conversation(messages), "unfray")
            return
        for conversation in self.conversations(item.parts(values), format):
            if conversation.messages[: len(rules)] != rules:
                conversation.messages[:0] = [rule.model_copy() for rule in rules]
                self.account.messages += len(rules)
            conversation.title = title or conversation.title
            yield conversation

    def _of_messages(self, items: list[Item], format: str | None) -> Iterator[Conversation]:
        if items and isinstance(items[0].value, dict) and sillytavern.recognises(items[0].value):
            for at, item in enumerate(items[1:], 1):  # so that an error names the line
                item.read(at, itemgetter("mes"))
            with as_input_error():
                draft = sillytavern.read([item.value for item in items], self.account)
                conversation = self._finished(draft, sillytavern.NAME)
            yield self.counted(conversation, sillytavern.NAME)
            return
        by_session, session = defaultdict[str | None, list[Item]](list), None
        for item in items:
            session = sessions.take_session(item.value) or session
            by_session[session].append(item)
        for session, own in (by_session or {None: []}).items():
            read = [item.read(at, self._row if session else self._messages) for at, item in enumerate(own, 1)]
            rows, names = [pieces for pieces, _ in read], [name for _, name in read if name]
            messages = sessions.in_order(rows) if session else list(chain.from_iterable(rows))
            messages = joined(messages) if responses.NAME in names else messages
            conversation = Conversation(settled(messages), origin=sessions.origin_of(session, messages), is_log=True)
            yield self.counted(conversation, format or [*names, "messages"][0])

    def _row(self, row: Record) -> tuple[list[BaseMessage], str | None]:
        """A row of a session holds one message, or a question with its answer."""
        if not wrappers.recognises(row):
            return self._messages(row)
        time, fields = _take_time(row), wrappers.fields_of(row)
        records = [*wrappers.take_system(fields), *wrappers.take_items(fields, self.account)[0]]
        self.account.leave_rest(fields)
        return [self._checked(message, time) for record in records for message in self._messages(record)[0]], None

    def _messages(self, record: Record) -> tuple[list[BaseMessage], str | None]:
        """With the name of their format, if they show one."""
        if api := next((api for api in _APIS if api.recognises(record)), None):
            time = _take_time(record)
            pieces = [self._checked(dialects.read(each), time) for each in api.read(record, self.account)]
            return joined(pieces), api.NAME
        is_sharegpt = sharegpt.recognises(record)
        message = (sharegpt if is_sharegpt else dialects).read(record)
        extra = {key: value for key, value in (message.model_extra or {}).items() if key != "metadata"}
        time = _take_time(extra)
        if (refusal := message.additional_kwargs.get("refusal")) != message.text:
            extra["refusal"] = refusal
        self.account.leave_rest(extra, "message")
        return [self._checked(message, time)], "ShareGPT" if is_sharegpt else None

    def _finished(self, draft: Draft, format: str) -> Conversation:
        messages = joined(
            [self._checked(dialects.read(each), tags=format not in _WITHOUT_TAGS) for each in draft.records]
        )
        for message in filter(reasoning_of, messages):
            marks_of(message)["inline_reasoning"] = True  # another product's is not for sending back
        return Conversation(settled(messages), str(draft.title or ""), f"{format} {draft.id}" if draft.id else None)

    def _checked(self, message: BaseMessage, time: Any = None, *, tags: bool = True) -> BaseMessage:
        """With its time, and its reasoning apart. A part that no model would be shown is reported."""
        if not time_of(message) and (when := time_in(time)):
            marks_of(message)["timestamp"] = when.isoformat()
        elif isinstance(time, str) and time.strip() and not time_of(message):
            self.account.leave("a time that cannot be read, or could be two days")
        for part in message.content if isinstance(message.content, list) else ():
            if isinstance(part, dict) and part["type"] not in _READ_PARTS and not media_kind(part):
                self.account.leave_rest({key: value for key, value in part.items() if key != "text"}, part["type"])
        return with_reasoning_apart(message) if tags and isinstance(message, AIMessage) else message


def _holds_conversation(value: Any) -> bool:
    return isinstance(value, list) or (
        isinstance(value, dict) and bool(_product_of(value) or wrappers.recognises(value))
    )


def _is_exchange(value: Any) -> bool:
    return sessions.is_exchange(value) and not _product_of(value) and wrappers.has_prompt(value)


def _product_of(value: Any) -> Any:
    return next((product for product in _PRODUCTS if isinstance(value, dict) and product.recognises(value)), None)


def _take_time(fields: Record) -> Any:
    return next((fields.pop(key) for key in list(fields) if plain_name(key) in _TIMES), None)
