"""Feeding a user's profile. A model reads the user's own words, and code finds the message that states each fact."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from unfray.memory.entities import Entity, Ledger, entities_in_piece, tidied
from unfray.memory.pieces import MOST_PIECES, Place
from unfray.memory.withheld import Withheld, screened
from unfray.messages.marks import marks_of, time_of
from unfray.messages.media import is_document
from unfray.models.call import Caller
from unfray.models.endpoint import Models
from unfray.store.branch import Branch
from unfray.store.facts import USER_NAMES, Claim, Statement, Unread, entity_of
from unfray.sync_bridge import offload
from unfray.text import terms

_QUOTED_LINE = re.compile(r"^[ \t]{0,3}>.*", re.MULTILINE)
_CLAUSE = re.compile(r"[^,.;!?，。；！？\n]+[?？]?")
_QUESTION_ENDINGS = tuple("?？吗呢")
_NO_EVIDENCE = re.compile("|".join([r"\b(?:true|false|user)\b", *USER_NAMES[1:]]), re.IGNORECASE)
_LEAST_SHARE = 0.5  # of a value's words, which its message must hold


class _Words(NamedTuple):
    """Those of one message."""

    all: set[str]
    stated: set[str]  # outside its questions


async def read_for_profile(
    caller: Caller, models: Models, branch: Branch, unread: Unread, withheld: Withheld, *, show_known: bool
) -> None:
    """Read a thread's new messages. Each piece is kept as soon as it is paid for."""
    own = {seq: _own_words(screened(message, withheld)) for seq, message in unread.messages.items()}
    seqs = [seq for seq, message in own.items() if message.content]
    messages, end = [own[seq] for seq in seqs], max(own) + 1
    if not seqs:
        await offload(branch.record_facts, [], (end, 0))
        return
    place = Place(0, unread.skip if seqs[0] == min(own) else 0)
    for _ in range(MOST_PIECES):
        ledger = await offload(branch.ledger) or {}
        found, lines, place = await entities_in_piece(caller, models, ledger if show_known else {}, messages, place)
        words = {seqs[at]: _words_of(line) for at, line in lines.items()}
        claims = [claim for entity in found for claim in _claims(tidied(entity), ledger, words, unread)]
        is_done = place.at == len(seqs)
        await offload(branch.record_facts, claims, (end, 0) if is_done else (seqs[place.at], place.skip))
        if is_done:
            return


def _own_words(message: BaseMessage) -> HumanMessage:
    """Without attachments and quoted lines. Nothing is left of a message that a provider refuses."""
    parts = [message.content] if isinstance(message.content, str) else message.content
    texts = [part if isinstance(part, str) else _typed(part) for part in parts]
    is_refused = marks_of(message).get("withheld") not in (None, "media")
    text = "" if is_refused else _QUOTED_LINE.sub("", "\n".join(texts)).strip()
    return HumanMessage(text, id=message.id, name=message.name)


def _typed(block: dict[str, object]) -> str:
    return str(block.get("text", "")) if block.get("type") == "text" and not is_document(block) else ""


def _claims(entity: Entity, ledger: Ledger, words: Mapping[int, _Words], unread: Unread) -> Iterator[Claim]:
    """The entity's facts that a message bears out."""
    name = next((known for known in ledger if entity_of(known) == entity_of(entity.name)), entity.name)
    known: dict[str, str] = ledger.get(name, {}).get("facts", {})
    is_only_named = not entity.facts and name not in ledger
    for attribute, value in ({"": ""} if is_only_named else entity.facts).items():
        if value is None:
            source = _retracting(f"{attribute} {known[attribute]}", words) if attribute in known else None
        else:
            is_repeated = bool(value) and value.casefold() in map(str.casefold, known.values())
            source = _stating(_units(value) or _units(attribute or name), words, firmly=is_repeated)
        if source and name:
            seq, is_firm = source
            message = unread.messages[seq]
            statement = Statement(_second_of(message), 0, 0, name, entity.type, attribute, value, message.id)
            yield Claim(seq, statement, is_firm, is_live=seq == unread.latest)


def _stating(wanted: set[str], words: Mapping[int, _Words], *, firmly: bool) -> tuple[int, bool] | None:
    """The latest message with the most of these words, and whether it states them all."""
    ranked = [(wanted <= each.stated, len(wanted & each.all), seq) for seq, each in words.items()]
    is_firm, count, seq = max(ranked, default=(False, 0, 0))
    return (seq, is_firm) if count and (is_firm if firmly else count >= _LEAST_SHARE * len(wanted)) else None


def _retracting(fact: str, words: Mapping[int, _Words]) -> tuple[int, bool] | None:
    """A retraction need not name its fact, as "I quit" does not. But a question retracts nothing."""
    wanted = _units(fact)
    ranked = [(len(wanted & each.stated), seq) for seq, each in words.items() if each.stated]
    return (max(ranked)[1], max(ranked)[0] > 0) if ranked else None


def _words_of(line: str) -> _Words:
    stated = [clause for clause in _CLAUSE.findall(line) if not clause.rstrip().endswith(_QUESTION_ENDINGS)]
    return _Words(_units(line), _units(" ".join(stated)))


def _units(text: str) -> set[str]:
    """Stems, and single Chinese characters. A model rewords too freely for their pairs to match."""
    found = terms(_NO_EVIDENCE.sub(" ", text))
    return {term for term in found if term.isascii() or len(term) != 2 or not any(sign in found for sign in term)}


def _second_of(message: BaseMessage) -> int:
    try:
        return max(0, int((time_of(message) or datetime.now(UTC)).timestamp()))
    except (OverflowError, ValueError, OSError):  # at the ends of the calendar
        return 0
