"""How long a turn, a play or a team may go on."""

from typing import NamedTuple

from unfray.runs import StopReason


class Caps(NamedTuple):
    rounds: int
    tokens: int | None
    after_rounds: StopReason = StopReason.MAX_ROUNDS

    def reached(self, *, rounds: int = 0, tokens: int = 0) -> StopReason | None:
        """The reason to stop once this much is done and used, if there is one."""
        if rounds >= self.rounds:
            return self.after_rounds
        return StopReason.MAX_TOKENS if self.tokens and tokens >= self.tokens else None
