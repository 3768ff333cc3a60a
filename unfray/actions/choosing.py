"""In `react` mode, the model chooses a role's next action."""

import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from unfray.actions.action import Action
from unfray.actions.memory import cause_of
from unfray.errors import Fault, ModelError
from unfray.memory.pieces import lines
from unfray.text import Phrase

MEMORIES_SHOWN = 30

_TRIES = 3
_CHOOSE = Phrase(
    "Your actions:\n{}\n\nWhich one do you take next? Reply with its name alone, or DONE if nothing is left to do.",
    "你可以采取的动作：\n{}\n\n下一步采取哪个动作？只回复它的名字；如果已经无事可做，回复 DONE。",
)


def choose(actions: Sequence[Action], memories: Sequence[BaseMessage], *, role: str, character: str) -> Action | None:
    """One of the actions, or None if the model is done."""
    known: dict[str, Action | None] = {action.name.casefold(): action for action in actions} | {"done": None}
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    history = "\n".join(f"[{cause_of(m)}] {line}" for m, line in zip(memories, lines(memories), strict=True))
    listed = "\n".join(f"- {action.name}: {action.description or action.prompt[:200]}" for action in actions)
    question, said = _CHOOSE.like(character + history).format(listed), ""
    for _ in range(_TRIES):
        said = Action().ask(history, question, said and f"{said[:80]!r} does not name just one of them.")
        named = set(re.findall(rf"(?a)(?<!\w)({names})(?!\w)", said.casefold()))
        if len(named) == 1:
            return known[named.pop()]
    raise ModelError(f"The model did not name one of {role}'s actions, but said {said[:80]!r}.", Fault.FORMAT)
