"""A run's input and events in the form that LangServe's routes and the background runs share."""

from dataclasses import asdict
from typing import Any

from unfray.errors import InputError
from unfray.messages.marks import full_text
from unfray.runtime.events import Drafting, Event, Finished, MessageDelta, Retrying, Started, StateChanged, Summarising
from unfray.runtime.outcome import Outcome
from unfray.runtime.runner import Resume


def input_for(given: dict[str, Any]) -> dict[str, Any] | Resume:
    """An empty input goes on with a run that was cut off."""
    fields = {name: value for name, value in given.items() if value is not None and value != []}
    if fields.keys() <= {"resume"}:
        return Resume(fields.get("resume"))
    if "resume" in fields:
        raise InputError("resume comes without other fields.")
    said = fields.get("messages")
    if said is not None and not any(m.content or full_text(m) or m.type == "remove" for m in said):
        raise InputError("messages holds nothing but empty ones.")
    return fields


def chunk_of(event: Event, thread_id: str) -> dict[str, Any] | None:
    """An event as a client gets it, if it does."""
    match event:
        case Started():
            return {"thread_id": thread_id}
        case MessageDelta(message, node):
            return {"delta": [message], "node": node}
        case StateChanged(changes=changes) if changes:
            return {"state": changes}
        case Retrying():
            return {"retry": {"type": "retry", **asdict(event)}}
        case Drafting():
            return {"draft": asdict(event)}
        case Summarising(is_done):
            return {"summarising": not is_done}
        case Finished(outcome):
            return output_of(outcome, thread_id)
    return None


def output_of(outcome: Outcome, thread_id: str) -> dict[str, Any]:
    output = outcome.state | {"thread_id": thread_id, "interrupts": outcome.pauses}
    return output | {"stop_reason": "paused"} if outcome.pauses else output
