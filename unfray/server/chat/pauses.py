"""A pause, put to a chat client in plain words; and the client's next message, read as the answer.

Neither becomes a message of the thread. The words end with a reference, which ties an answer to this very pause.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.types import Interrupt

from unfray.messages.marks import as_json, text_of
from unfray.runtime.asking import CLIENT_CALL, question_of
from unfray.server.wire import plain
from unfray.text import Phrase

_APPROVAL = Phrase("I need your approval to run this:", "运行下面的工具需要你的批准：")
_HOW_TO_DECIDE = Phrase(
    'Reply "yes" to run it. Any other reply rejects it, and I will read it as your reason.',
    "回复“同意”就运行。其他回复都算拒绝，我会把它当作你的理由。",
)
_QUESTION = Phrase("I need an answer from you to go on:", "我需要你的回答才能继续：")
_HOW_TO_ANSWER = Phrase("Your next message is the answer.", "你的下一条消息就是回答。")
_IN_REVIEW = Phrase("This is held until a person has reviewed it.", "这条内容要等人工审核之后才能继续。")

_REFERENCE = re.compile(r"\(ref ([0-9a-f]{10})\)\Z")
_YES = "yes|yeah|yep|y|okay|ok|sure|approved|approve|accept|confirmed|confirm|allow|proceed|goahead|doit|runit"
_YES += "|同意|批准|批準|确认|確認|确定|確定|允许|可以|没问题|是的|是|好的|好|行|对|执行|运行"
_NO = "nope|no|n|rejected|reject|deny|cancel|stop|dont|拒绝|拒絕|不同意|不可以|不要|不行|不用|取消|否|不"
_POLITE = "please|thanks|thankyou|i|请|我|吧|啊|呀|谢谢"


def client_call_in(pause: Interrupt) -> dict[str, Any] | None:
    return pause.value if isinstance(pause.value, dict) and pause.value.get("type") == CLIENT_CALL else None


def in_words(pauses: Sequence[Interrupt], like: str) -> str:
    """A client is never shown what is held for review, and cannot let it through."""
    if not (asked := _asked(pauses)):
        return _IN_REVIEW.like(like)
    if calls := [call for pause in asked for call in _calls_in(pause)]:
        shown = "\n".join(f"{name} {as_json(plain(args))}" for name, args in calls)  # no line can close the fence
        parts = [_APPROVAL.like(like), f"```\n{shown}\n```", _HOW_TO_DECIDE.like(like)]
    else:
        value = asked[0].value
        question = value if isinstance(value, str) else f"```json\n{as_json(plain(value))}\n```"
        parts = [_QUESTION.like(like), question, _HOW_TO_ANSWER.like(like)]
    return "\n\n".join(parts) + f" (ref {reference_to(pauses)})"


def reference_to(pauses: Sequence[Interrupt]) -> str | None:
    """None if a client can answer none of them."""
    asked = [[pause.id, plain(pause.value)] for pause in _asked(pauses)]
    return hashlib.sha256(ascii(asked).encode()).hexdigest()[:10] if asked else None


def reference_in(message: BaseMessage) -> str | None:
    found = _REFERENCE.search(text_of(message).rstrip()[-20:]) if message.type == "ai" else None
    return found[1] if found else None


def answers_for(pauses: Sequence[Interrupt], text: str) -> dict[str, Any]:
    """Only a plain yes approves. "Yes, but half of it" goes to the model as the reason for a rejection."""
    decision = {"type": "approve"} if _says_only(_YES, text) else {"type": "reject", "message": text}
    return {
        pause.id: {"decisions": [decision] * len(calls)} if (calls := _calls_in(pause)) else text
        for pause in _asked(pauses)
    }


def is_bare_decision(message: BaseMessage) -> bool:
    return _says_only(_YES, text_of(message)) or _says_only(_NO, text_of(message))


def without_pauses(history: Sequence[BaseMessage]) -> list[BaseMessage]:
    """A client's history as the thread has it."""
    kept: list[BaseMessage] = []
    follows_pause = False
    for message in history:
        is_answer, follows_pause = follows_pause and message.type == "human", bool(reference_in(message))
        if follows_pause:
            text = text_of(message)
            if said := text[: max(0, *map(text.rfind, (*_APPROVAL, *_QUESTION)))].strip():
                kept.append(AIMessage(said))
        elif not is_answer:
            kept.append(message)
    return kept


def _asked(pauses: Sequence[Interrupt]) -> list[Interrupt]:
    """All the approvals together, or else one question of the operator's own."""
    pauses = sorted(pauses, key=lambda pause: pause.id)
    own = [pause for pause in pauses if not question_of(pause) and not client_call_in(pause)]
    return [pause for pause in pauses if _calls_in(pause)] or own[:1]


def _calls_in(pause: Interrupt) -> list[tuple[str, Any]]:
    """Those that it asks to have approved, in our form or in that of LangChain's middleware."""
    match pause.value:
        case {"type": "approval", "tool": name, "args": args}:
            return [(name, args)]
        case {"action_requests": [*requests], "review_configs": _}:
            return [(request["name"], request["args"]) for request in requests]
    return []


def _says_only(words: str, text: str) -> bool:
    """Spaces and plain punctuation aside. A question mark or any other sign leaves room for doubt."""
    said = re.sub(r"""[\s.,!'’"“”。，！、~～]""", "", text[:200].casefold())
    only = rf"(?:{_POLITE})*?(?:{words})(?:{words}|{_POLITE})*+"
    return len(text) <= 200 and re.fullmatch(only, said) is not None
