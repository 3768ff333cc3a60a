"""Harmless messages of a given size, which tell a refusal of size from a refusal of content."""

import re
from collections.abc import Sequence
from itertools import cycle, islice

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from unfray.messages.convert import type_of
from unfray.messages.marks import full_text
from unfray.models.tokens import TokenEstimator, tally
from unfray.text import count_char_classes

_WORDS = ["a", "to", "the", "tree", "river", "garden", "morning", "mountain", "afternoon", "everything"]  # by length
_CHINESE = "今天天气很好我们一起去公园散步"
_PROSE = " We walk in the garden by the river."
_RUN = re.compile(r"(?P<latin>[A-Za-z]{1,10})|(?P<digits>[0-9]+)|[^\x00-\x7f]+")
_MARGIN = 0.1  # filler is a little larger, since a tokenizer makes fewer tokens of such plain words


def filler_for(messages: Sequence[BaseMessage], estimator: TokenEstimator) -> list[BaseMessage]:
    """As many plain messages, with as many characters of each kind and as many tokens, and none of the words."""
    kinds: dict[str, type[BaseMessage]] = {"ai": AIMessage, "system": SystemMessage}
    filler = []
    for message in messages:
        text = _RUN.sub(_masked, full_text(message))
        text += text[: int(_MARGIN * len(text))]
        whole, plain = (estimator.estimate(tally([each])) for each in (message, HumanMessage(text)))
        missing = whole - plain  # media and reasoning
        text += _PROSE * max(0, missing // estimator.text(_PROSE))
        filler.append(kinds.get(type_of(message), HumanMessage)(content=text))
    return filler


def _masked(run: re.Match[str]) -> str:
    if run["latin"]:
        return _WORDS[len(run[0]) - 1]
    if run["digits"]:
        return "".join(islice(cycle("2050"), len(run[0])))
    counts = count_char_classes(run[0])
    return "".join(islice(cycle(_CHINESE), counts.wide)) + "é" * (counts.other_bytes // 2)
