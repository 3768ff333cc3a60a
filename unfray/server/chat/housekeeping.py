"""A client's own requests about a conversation, such as for a title, tags or follow-ups. They are no part of it.

A real first message that is taken for one is still answered, and is recorded with the next, whose history holds it.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from langchain_core.messages import BaseMessage

from unfray.messages.marks import text_of
from unfray.messages.utterances import utterances
from unfray.store import ThreadStore

_RECENT_THREADS, _RECENT_MESSAGES = 8, 12
_QUOTED = 40  # the characters of a message that a quotation must hold
_DISTINCTIVE_BYTES = 24

_SUBJECT = re.compile(r"(?i)\btitle|\btags\b|follow-?up|标题|標題|标签|標籤|追问")
_SPEAKERS = [
    re.compile(rf"""(?i)\b(?:{name})["'*]{{0,2}} ?[:：]|role["']? ?[:=] ?["'](?:{name})|<(?:{name})>""")
    for name in ("user|human|用户", "assistant|ai|助手")
]


def is_housekeeping(
    store: ThreadStore,
    prefix: str,
    system_prompt: str,
    history: Sequence[BaseMessage],
    *,
    is_streamed: bool,
    may_be_lone: bool,
) -> bool:
    """Such a request is one message, which has the conversation inside it.

    If the client's real messages `may_be_lone` too, no later history would mend a mistake, so two signs are needed.
    """
    if [message.type for message in history] != ["human"]:
        return False
    text = text_of(history[0])
    has_subject = bool(_SUBJECT.search(system_prompt) or _SUBJECT.search(text))
    has_speakers = all(speaker.search(text) for speaker in _SPEAKERS)
    if text.lstrip().startswith("### Task:"):  # Open WebUI's. Its real question about a file begins so too
        is_plain_task = not (is_streamed or "<context>" in text) and (has_subject or not may_be_lone)
        if is_plain_task or "<chat_history>" in text:
            return True
    if may_be_lone and not (has_speakers or has_subject):
        return False
    if has_speakers and has_subject and (system_prompt or not may_be_lone):
        return True
    return _quotes_recent_turn(store, prefix, _letters(text), 0 if has_speakers else _DISTINCTIVE_BYTES)


def _quotes_recent_turn(store: ThreadStore, prefix: str, text: str, least_bytes: int) -> bool:
    """Whether it holds a question that was just asked, and then our answer."""
    for thread_id in store._names(prefix, _RECENT_THREADS):
        recent = utterances(dict(enumerate(store.messages(thread_id, last=_RECENT_MESSAGES))))
        for question, reply in pairwise(recent):
            if (question.role, reply.role) != ("question", "reply"):
                continue
            asked, answer = (_letters(each[:1000])[:_QUOTED] for each in (question.text, reply.ending))
            is_telling = asked and answer and len((asked + answer).encode()) >= least_bytes
            if is_telling and answer in text.partition(asked)[2]:
                return True
    return False


def _letters(text: str) -> str:
    """Clients strip Markdown, and quote in JSON."""
    return re.sub(r"\\[nrt]|[\W_]", "", text)
