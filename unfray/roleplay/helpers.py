"""Those who work beside the two sides: the specifier, the planner, the critic, and the writer of the deliverable."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from langchain_core.messages import AIMessage

from unfray.errors import Fault, ModelError
from unfray.memory.asking import ask
from unfray.memory.pieces import next_piece
from unfray.messages.declining import declines
from unfray.models.call import Caller
from unfray.models.endpoint import Models
from unfray.roleplay import prompts
from unfray.roleplay.code import FENCE, latest_code
from unfray.roleplay.script import Script
from unfray.text import length, one_line

log = logging.getLogger("unfray")


@dataclass
class Helper:
    """A play can do without any of them, so none stops it when its work is refused."""

    caller: Caller
    models: Models
    script: Script

    async def specify(self, limit: int) -> str:
        """The task, made concrete. If even a second try is too long, its first sentences stand, or else the idea."""
        task = await self._ask(self.script.say(prompts.SPECIFY, limit=limit))
        if length(task) > limit:
            task = await self._ask(self.script.say(prompts.SHORTEN, limit=limit, task=task))
        sentences = re.split(r"(?<=[.!?]\s)|(?<=[。！？])", task)
        fitting = sum(so_far <= limit for so_far in accumulate(map(length, sentences)))
        return "".join(sentences[:fitting]).strip() or self.script.task

    async def plan(self, most: int) -> list[str]:
        text = await self._ask(self.script.say(prompts.SPLIT, limit=most))
        listed = re.findall(r"(?m)^ ?(?:\d+[.)、．]|[-*•]) *(\S.*)", text)
        steps = listed or [line for line in text.splitlines() if line.strip()]
        return steps[:most]

    async def choose(self, instruction: str, options: Sequence[str]) -> int:
        """The best option's index. The first, if the critic names none."""
        listed = (f"<option {number}>\n{text}\n</option>" for number, text in enumerate(options, 1))
        verdict = await self._ask(self.script.say(prompts.TASK), instruction, *listed, self.script.say(prompts.CHOOSE))
        return next((int(n) - 1 for n in re.findall(r"\d{1,9}", verdict) if 0 < int(n) <= len(options)), 0)

    async def deliver(self, solutions: Sequence[str]) -> str:
        """The model draws the prose together, in as many parts as its window needs. The code is appended."""
        endpoint, task = (await self.models.endpoints())[0], self.script.say(prompts.TASK)
        prose = [AIMessage(text, name="Solution") for each in solutions if (text := FENCE.sub("", each).strip())]
        room = max(64, (endpoint.budget - endpoint.estimator.text(task)) * 2 // 3)
        parts: list[str] = []
        at = skip = 0
        while at < len(prose):
            piece, at, skip = next_piece(prose, at, skip, room, endpoint.estimator)
            what = prompts.PART if parts or at < len(prose) else prompts.WHOLE
            text = await self._ask(task, piece, self.script.say(prompts.DELIVER, what=self.script.say(what)))
            parts.append(FENCE.sub("", text or piece).strip())
        code = latest_code(solutions)
        return "\n\n".join(filter(None, [*parts, code and self.script.say(prompts.CODE), code]))

    async def _ask(self, *parts: str) -> str:
        """The whole answer, or nothing if the model or its moderation refuses."""
        try:
            text = await ask(self.caller, self.models, self.script.rule, *parts)
        except ModelError as error:
            if error.fault is not Fault.MODERATION:
                raise
            log.warning("%s The play goes on without this answer.", error)
            return ""
        if declines(text):
            log.warning("The model declined, and said %r. The play goes on without this answer.", one_line(text, 120))
            return ""
        return text
