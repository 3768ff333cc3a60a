"""A role-play as people read it: live on the terminal, and afterwards in a file."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from unfray.agents import PlayResult
from unfray.cli.screen import Screen
from unfray.messages.convert import to_dict
from unfray.messages.marks import marks_of, side_of
from unfray.runs import total
from unfray.runtime.events import Event, MessageDelta, StateChanged
from unfray.transcripts import plays


class PlayScreen(Screen):
    def __init__(self, state: Mapping[str, Any], max_rounds: int, aside: bool) -> None:
        super().__init__(aside=aside)
        self._state, self._max_rounds, self._speaking = state, max_rounds, ""

    def on_event(self, event: Event) -> None:
        match event:
            case StateChanged(state):
                self._show_changes(StateChanged(state, self._state).changes)  # what an earlier run showed is no news
                self._state = state
            case MessageDelta(message) if marks_of(message).get("referee"):
                self.line(f"\n{message.name}: {message.text}", "yellow")
            case MessageDelta(message) if message.type == "tool":
                self.show(message)
            case MessageDelta(message, node) if (side := side_of(message) or node) in ("user", "assistant"):
                self._show_speaker(side, message)
                self.show(message)

    def _show_changes(self, changes: Mapping[str, Any]) -> None:
        if task := changes.get("specified_task"):
            self.line(f"Task: {task}", "bold")
        for number, step in enumerate(changes.get("plan") or (), 1):
            self.line(f"{number}. {step}")
        if deliverable := changes.get("deliverable"):
            self.line("\nDeliverable", "bold")
            self.show(AIMessage(deliverable))

    def _show_speaker(self, side: str, message: BaseMessage) -> None:
        if message.id != self._speaking:
            self._speaking, state = str(message.id), self._state
            tokens = total(*state.get("usage_by_side", {}).values())["total_tokens"]
            counts = f"round {state['rounds'] + 1} of {self._max_rounds}, {tokens:,} tokens so far"
            self.line(f"\n{state[f'{side}_role_name']} · {counts}", "bold blue" if side == "user" else "bold green")


def ending_of(result: PlayResult) -> str:
    return plays.ending_of(result.stop_reason, result.rounds)


def as_data(result: PlayResult) -> dict[str, Any]:
    data = {field.name: getattr(result, field.name) for field in fields(result) if field.name != "interrupts"}
    return data | {"messages": list(map(to_dict, result.messages))}
