"""A conversation as a chat client sees it: questions and replies, however their messages are shaped."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.messages.convert import type_of
from unfray.messages.documents import text_without_files
from unfray.messages.marks import as_json, calls_of, marks_of, text_of
from unfray.messages.media import media_kind

_SOURCE_FIELDS = ("base64", "data", "url", "file_data", "file_id", "image_url", "video_url", "audio_url")


@dataclass
class Utterance:
    """A user's message, or a reply with its tool rounds. One without messages stands for a part that was not read."""

    role: str  # question, reply or unread
    positions: list[int]
    messages: list[BaseMessage]
    unfinished: bool = False  # a reply that broke off, or a question that got no whole reply: a client may forget it

    @property
    def start(self) -> int:
        return self.positions[0]

    @property
    def stop(self) -> int:
        return self.positions[-1] + 1

    @cached_property
    def text(self) -> str:
        """What was streamed of a reply is joined, and is compared without white space."""
        if self.role == "question":
            return text_without_files(self.messages[0]).strip()
        return "".join(_compact(message) for message in self.messages if type_of(message) == "ai")

    @cached_property
    def wordings(self) -> set[str]:
        """Each text that a client may have kept of it."""
        if self.role != "reply":
            return {self.text} if self.messages else set()
        texts = list(map(_compact, self.messages))
        return {self.text, "".join(texts), *filter(None, texts)}

    @cached_property
    def ending(self) -> str:
        """The text of a reply's last message, if that has any."""
        return (self.role == "reply" and _compact(self.messages[-1])) or self.text

    @cached_property
    def attachments(self) -> list[str]:
        blocks = (block for message in self.messages if isinstance(message.content, list) for block in message.content)
        return [_source(block) or as_json(block) for block in blocks if self.role == "question" and media_kind(block)]

    @cached_property
    def ids(self) -> set[str]:
        return {message.id for message in self.messages if message.id}

    @cached_property
    def tool_results(self) -> int:
        return sum(message.type == "tool" for message in self.messages)

    @property
    def interrupted(self) -> bool:
        return self.role == "reply" and "interrupted" in self.messages[-1].response_metadata

    def repeats(self, held: "Utterance") -> bool:
        """Whether this is a client's copy of `held`. It may have left out attachments and tool rounds."""
        if self.role != held.role or self.tool_results > held.tool_results:
            return False
        if self.attachments and self.attachments != held.attachments:
            return False
        if (as_sent := marks_of(held.messages[0]).get("as_sent")) and as_sent == checksum(self.messages[0]):
            return True
        stopped_reading = held.interrupted and held.text.startswith(self.text)
        return self.text in held.wordings or self.ending in held.wordings or stopped_reading


def utterances(messages: Mapping[int, BaseMessage]) -> list[Utterance]:
    """Messages by their positions, grouped. System messages and blank answers belong to no utterance."""
    found: list[Utterance] = []
    expected = 0
    for at, message in sorted(messages.items()):
        if at > expected:
            found.append(Utterance("unread", [expected, at - 1], []))
        expected = at + 1
        if type_of(message) == "system" or (is_answer(message) and not text_of(message).strip()):
            continue
        role = "question" if type_of(message) == "human" else "reply"
        if role == "question" or not found or found[-1].role != "reply":
            found.append(Utterance(role, [], []))
        found[-1].positions.append(at)
        found[-1].messages.append(message)

    answered = False
    for each in reversed(found):
        if each.role == "reply":
            answered = is_answer(each.messages[-1]) and not each.interrupted
        each.unfinished = each.role != "unread" and not answered
        answered = each.role == "unread" or (answered and each.role == "reply")
    return found


def is_answer(message: BaseMessage) -> bool:
    """Whether it is an assistant's message that calls no tool."""
    return type_of(message) == "ai" and not calls_of(message)


def checksum(message: BaseMessage) -> int:
    """By which a client's copy of a question is known. It is too short to tell what the question held."""
    return zlib.crc32(text_without_files(message).strip().encode(errors="replace")) % 65_535 + 1


def _compact(message: BaseMessage) -> str:
    return "".join(text_of(message).split())


def _source(block: Any) -> str:
    """An attachment's base64, URL or file id, wherever the block's form keeps that."""
    for name, value in block.items():
        if isinstance(value, str) and value and name in _SOURCE_FIELDS:
            return value.partition(",")[2] if value.startswith("data:") else value
        if isinstance(value, dict) and name != "extras" and (found := _source(value)):
            return found
    return ""
