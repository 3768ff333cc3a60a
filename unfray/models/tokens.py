"""Token estimates with no tokenizer: a price for each kind of text, corrected from reported usage."""

from collections.abc import Iterable, Sequence
from operator import mul
from typing import Any

from langchain_core.messages import BaseMessage

from unfray.forks import ForkSafeLock
from unfray.messages.documents import is_sent_as_text
from unfray.messages.marks import as_json, full_text, reasoning_of
from unfray.messages.media import media_kind
from unfray.text import count_char_classes

Tally = Sequence[int]

# For each kind in a tally: tokens for one, before any correction; and how far tokenizers differ on that.
_PRICES, _DOUBTS = zip(
    (0.75, 0.3),  # words
    (0.08, 0.07),  # letters
    (1.0, 0.7),  # Chinese and Japanese signs
    (0.8, 0.4),  # digits
    (0.65, 0.3),  # symbols
    (0.8, 0.4),  # line breaks and indents
    (0.3, 0.25),  # bytes of other scripts
    (4.0, 2.0),  # messages
    (100.0, 80.0),  # tenths of an image
    (0.3, 0.2),  # bytes of reasoning sent back, which many servers leave out
    (4.0, 25.0),  # requests
    strict=True,
)
_MARGIN = 1.05
_TENTHS = {"image": 10, "audio": 10, "file": 20, "video": 30}


def tally(messages: Iterable[BaseMessage], tools: Sequence[dict[str, Any]] = ()) -> Tally:
    """What a whole request is made of."""
    schemas = [(*count_char_classes(as_json(tool)), 3, 0, 0, 0) for tool in tools]
    return [sum(column) for column in zip([0] * 10 + [1], *map(_tally, messages), *schemas, strict=True)]


def _tally(message: BaseMessage) -> Tally:
    media = 0 if isinstance(message.content, str) else sum(map(_tenths, message.content))
    calls = len(vars(message).get("tool_calls", ()))
    thinks = message.type == "ai" and (message.additional_kwargs or not isinstance(message.content, str))
    echoed = reasoning_of(message) if thinks and not message.response_metadata.get("inline_reasoning") else ""
    return (*count_char_classes(full_text(message)), 1 + 3 * calls, media, len(echoed.encode(errors="replace")), 0)


def _tenths(block: Any) -> int:
    if (kind := media_kind(block)) is None or is_sent_as_text(block):
        return 0
    options = block.get("extras") or block.get("image_url")
    return 3 if kind == "image" and isinstance(options, dict) and options.get("detail") == "low" else _TENTHS[kind]


class TokenEstimator:
    """The prices of one model. Each reported usage moves them by a step of a Kalman filter."""

    def __init__(self) -> None:
        self.corrected = False
        self._prices: list[float] = list(_PRICES)
        self._doubt = [[d * d if i == j else 0.0 for j in range(len(_DOUBTS))] for i, d in enumerate(_DOUBTS)]
        self._lock = ForkSafeLock()

    def estimate(self, counts: Tally) -> int:
        return int(_MARGIN * sum(map(mul, self._prices, counts))) + 1

    def doubt(self, counts: Tally) -> int:
        """How far the price may be too low: two standard deviations."""
        variance = sum(count * sum(map(mul, row, counts)) for count, row in zip(counts, self._doubt, strict=True))
        return int(2 * max(variance, 0) ** 0.5)

    def text(self, text: str) -> int:
        return self.estimate(count_char_classes(text))

    def message(self, message: BaseMessage) -> int:
        return self.estimate(_tally(message))

    def least(self, counts: Tally) -> float:
        """Fewer tokens than any tokenizer would make of this text."""
        words, letters, wide, digits = counts[:4]
        return min(0.8 * words, letters / 5) + 0.4 * wide + 0.2 * digits

    def correct(self, counts: Tally, reported: int) -> None:
        if not self.least(counts) / 2 <= reported <= 5 * self.estimate(counts) + 500:
            return  # no count of this request
        with self._lock:
            for at, doubt in enumerate(_DOUBTS):  # prices drift as the subject changes
                self._doubt[at][at] += (doubt / 30) ** 2
            pull = [sum(map(mul, row, counts)) for row in self._doubt]
            spread = sum(map(mul, pull, counts)) + (0.01 * reported + 3) ** 2
            miss = reported - sum(map(mul, self._prices, counts))
            moved = (price + p * miss / spread for price, p in zip(self._prices, pull, strict=True))
            self._prices = [max(price, first / 20) for price, first in zip(moved, _PRICES, strict=True)]
            self._doubt = [
                [cell - p * q / spread for cell, q in zip(row, pull, strict=True)]
                for row, p in zip(self._doubt, pull, strict=True)
            ]
            self.corrected = True
