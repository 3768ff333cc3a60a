"""What is done to the messages of a file, whichever format they were read from."""

from langchain_core.messages import AIMessage, BaseMessage

from unfray.messages.marks import calls_of, marks_of, reasoning_of
from unfray.messages.thinking import split
from unfray.transcripts.pairing import paired


def settled(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Calls meet their results, and no id stands twice, since a thread keeps one message for each."""
    seen = set()
    for message in messages:
        if message.id in seen and message.type != "remove":
            message.id = None
        seen.add(message.id)
    return paired(messages)


def joined(pieces: list[BaseMessage]) -> list[BaseMessage]:
    """Some formats have a reply's reasoning and each of its calls as pieces of their own. Empty pieces are dropped."""
    found: list[BaseMessage] = []
    for piece in pieces:
        if not (piece.content or piece.type == "tool" or calls_of(piece) or reasoning_of(piece)):
            continue
        last = found[-1] if found else None
        is_reply = isinstance(last, AIMessage) and isinstance(piece, AIMessage)
        if last and is_reply and _belongs_to(last, piece):
            found[-1] = _merged(last, piece)
        else:
            found.append(piece)
    return found


def with_reasoning_apart(answer: AIMessage) -> AIMessage:
    """Only at the answer's start, since a later tag may be what the answer is about."""
    text = answer.content if isinstance(answer.content, str) and not reasoning_of(answer) else ""
    start = text.lstrip()[:3]
    if not (start.startswith(("<", "[", "◁")) or "\n</think>" in text):
        return answer
    parted = split(text)
    if parted.reasoning and (parted.lone_closing or not parted.answer.lstrip().startswith(start)):
        answer.content, answer.additional_kwargs["reasoning_content"] = parted.answer, parted.reasoning.strip()
        marks_of(answer)["inline_reasoning"] = True
    elif text.lstrip().startswith("<think>") and not parted.reasoning:  # as a model writes it with thinking turned off
        answer.content = parted.answer
    return answer


def _belongs_to(reply: BaseMessage, piece: BaseMessage) -> bool:
    """A reply is its reasoning, its text and its calls, in that order."""
    return not ((piece.content or reasoning_of(piece)) and (reply.content or calls_of(reply)))


def _merged(first: BaseMessage, second: BaseMessage) -> BaseMessage:
    thought = "\n\n".join(filter(None, map(reasoning_of, (first, second))))
    calls = {name: getattr(first, name) + getattr(second, name) for name in ("tool_calls", "invalid_tool_calls")}
    extra = first.additional_kwargs | second.additional_kwargs | ({"reasoning_content": thought} if thought else {})
    base = first if first.content else second
    return base.model_copy(update=calls | {"additional_kwargs": extra})
