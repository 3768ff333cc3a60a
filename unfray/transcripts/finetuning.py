"""A conversation as one line of an OpenAI fine-tuning file."""

from langchain_core.messages import BaseMessage

from unfray.messages.convert import to_openai
from unfray.messages.marks import as_json, text_of
from unfray.messages.repair import CONTINUE, repair_history


def write(messages: list[BaseMessage]) -> str:
    mended = repair_history(messages) if messages else []
    spoken = [text for message in messages if message.type != "system" and (text := text_of(message)).strip()]
    if mended and mended[-1].content in CONTINUE and spoken[-1:] != [mended[-1].content]:
        mended.pop()  # a request must end on the user's side, but an example ends on the answer
    line = as_json({"messages": [to_openai(message) for message in mended]})
    return line.translate({ord(end): f"\\u{ord(end):04x}" for end in "\x85\u2028\u2029"}) + "\n"
