"""The referee's rules, in plain code. In doubt it lets a turn pass."""

import re
from collections import Counter
from collections.abc import Sequence

from unfray.roleplay import wording
from unfray.roleplay.code import FENCE, with_sound_fences
from unfray.runs import StopReason
from unfray.text import length, mask_code

_TOKEN = r"<(?:CAMEL_)?TASK_DONE>"
_DRESS = r"""[ \t*_`"'“”「」.。!！]*+"""


def ends_play(text: str) -> bool:
    """Whether the user side's token stands on its own, or closes the message without being merely spoken of."""
    if re.fullmatch(rf"\s*+{_DRESS}\s*+{_TOKEN}\s*+{_DRESS}\s*", text):
        return True
    prose = _bare(re.sub(r"(?s)```.*?(```|\Z)", "…", text).replace("`", ""))
    if (opens := re.match(_DRESS + _TOKEN, prose)) and not _substance(prose[opens.end() :]):
        return True
    found = re.search(rf"(?m)^{_DRESS}{_TOKEN}{_DRESS}$", prose) or re.search(rf"{_TOKEN}{_DRESS}\s*\Z", prose)
    if not found:
        return False
    lead = re.split(r"[.。!！?？\n]", re.sub(r"([:：])\s+", r"\1", prose[: found.start()]))[-1]
    return not wording.SPEAKS_OF_TOKEN.search(lead)


def ends_too_soon(text: str, solutions: Sequence[str], *, corrected: bool = False) -> bool:
    """Whether a turn that would end the play counts on work that the assistant has not done.

    `corrected` says that the user side has just been caught at doing the work itself.
    """
    rest = re.sub(_TOKEN, "", text)
    if not solutions:
        return corrected or bool(_substance(_bare(rest)))
    if any(re.search(r"\w", block[4]) for block in FENCE.finditer(with_sound_fences(rest))):
        return True
    labelled = wording.INSTRUCTION_LABEL.split(rest)[1:] + wording.SOLUTION_LABEL.split(rest)[1:]
    clauses = (clause for part in labelled for clause in _substance(_bare(part)))
    if any(not (wording.STATES.search(clause) or wording.NOTHING.match(clause)) for clause in clauses):
        return True
    has_both_labels = wording.INSTRUCTION_LABEL.search(rest) and wording.SOLUTION_LABEL.search(rest)
    return bool(has_both_labels) or any(map(wording.ORDERS_MORE.match, _sentences(rest)))


def first_instruction(text: str, *, cut_off: bool) -> str | None:
    """The instruction that opens a turn in which the user side goes on to play both sides. None for any other turn.

    Code after an instruction may be its input. It counts as a solution only if nothing points to it, and the turn
    then gives a solution or another instruction, or is cut off.
    """
    prose = mask_code(text)
    label = wording.INSTRUCTION_LABEL.search(prose)
    if not label or _substance(text[: label.start()]) or ends_play(text):
        return None
    another = wording.INSTRUCTION_LABEL.search(prose, label.end())
    end = another.start() if another else len(text)
    solutions = [found.start() for found in wording.SOLUTION_LABEL.finditer(prose, label.end(), end)]
    parts = solutions if len(solutions) == 1 else []  # several are options to choose from
    if cut_off or another or parts:
        parts += [block.start() for block in FENCE.finditer(text, label.end(), end)]
    if (work := _own_work(text, label.end(), sorted(parts))) is not None:
        end = work
    elif not (cut_off and another):
        return None
    instruction = text[:end].strip()
    return instruction if _substance(_bare(instruction)) else None


def _own_work(text: str, start: int, parts: Sequence[int]) -> int | None:
    """Where the first part begins that the words before it do not give as input, or else the line that presents it."""
    for part in parts:
        lead = FENCE.sub("", text[start:part]).strip()
        if presented := wording.PRESENTS_WORK.search(text, start, part):
            return presented.start()
        if not wording.GIVES_INPUT.search(lead):
            return part
        start = part
    return None


def judge_instruction(text: str, instructions: Sequence[str] = (), solutions: Sequence[str] = ()) -> StopReason | None:
    """The fault of the user side's turn, if it has one, given the turns that were accepted before it."""
    said, labelled = _bare(text), wording.INSTRUCTION_LABEL.search(mask_code(text))
    if solutions and _echoes(said, _bare(solutions[-1])):
        return StopReason.ECHO
    if not labelled and (wording.SOLUTION_LABEL.match(text) or wording.SERVES.search(mask_code(text))):
        return StopReason.ROLE_FLIP
    goes_on = length(said) <= 8 and wording.GOES_ON.search(said)
    earlier = [_essence(_bare(each)) for each in instructions]  # one may come back once, after others
    if not goes_on and (_essence(said) in earlier[-1:] or earlier.count(_essence(said)) > 1):
        return StopReason.LOOP
    clauses = _substance(said)
    if not clauses:
        return StopReason.LOOP if wording.PRAISE.search(said) else StopReason.NO_INSTRUCTION
    if all(map(wording.HANDS_BACK.match, clauses)):
        return StopReason.NO_INSTRUCTION
    if labelled or wording.ASKS.search(" ".join(clauses)) or not all(map(wording.STATES.search, clauses)):
        return None
    return StopReason.NO_INSTRUCTION


def judge_solution(text: str, instructions: Sequence[str] = (), solutions: Sequence[str] = ()) -> StopReason | None:
    """The fault of the assistant's turn, if it has one. The last of the instructions is the one that it answers."""
    said, prose = _bare(text), mask_code(text)
    if instructions and _echoes(said, _bare(instructions[-1])):
        return StopReason.ECHO
    if length(said) > 8 and _essence(said) in (_essence(_bare(earlier)) for earlier in solutions[-2:]):
        return StopReason.LOOP
    if "```" in text or length(said) > 80:
        return None
    label = wording.INSTRUCTION_LABEL.search(prose)
    if label and not _substance(prose[: label.start()]) and not wording.SOLUTION_LABEL.search(prose):
        return StopReason.ROLE_FLIP
    if not (clauses := _substance(said)):
        return _judge_courtesy(said, instructions, solutions)
    sentences = [each for each in _sentences(said) if _substance(each)]
    if all(map(wording.ORDERS_WORK.match, sentences)):
        return StopReason.ROLE_FLIP
    delivers = re.search(r"[:：]\s*\S|[?？`=]", " ".join(sentences))
    promises = all(map(wording.PROMISES.search, sentences)) and wording.PROMISES.search(clauses[0] + " " + clauses[-1])
    return StopReason.EMPTY_PROMISE if promises and wording.OF_THE_WORK.search(said) and not delivers else None


def _judge_courtesy(said: str, instructions: Sequence[str], solutions: Sequence[str]) -> StopReason | None:
    """A solution without substance is at fault if it follows another, or only agrees where work was ordered."""
    if solutions and said and not _substance(_bare(solutions[-1])) and wording.PRAISE.search(said):
        return StopReason.LOOP
    ordered = instructions and not re.search("[?？]", instructions[-1]) and _substance(instructions[-1])
    assents = not said or (length(said) <= 3 and wording.AGREES.match(said))
    return StopReason.EMPTY_PROMISE if ordered and assents else None


def _bare(text: str) -> str:
    """Without the labels and set phrases of the play."""
    return wording.FURNITURE.sub("", text).strip()


def _essence(text: str) -> str:
    return re.sub(r"[\s,.!?;:，。！？；：、*]+", "", text.casefold())


def _echoes(said: str, heard: str) -> bool:
    """A corrected copy of a text is no echo of the instruction that brought it: that opens with other words."""
    said, heard = _essence(" ".join(_substance(said))), _essence(" ".join(_substance(heard)))
    if not said or said[:8] != heard[:8] or len(said) > 1.1 * len(heard):
        return False
    return said == heard or _likeness(said, heard) > 0.85


def _likeness(one: str, other: str) -> float:
    """The share of their runs of three characters that two texts have in common."""
    first, second = (Counter(text[at : at + 3] for at in range(len(text))) for text in (one, other))
    return 2 * (first & second).total() / (len(one) + len(other))


def _sentences(text: str) -> list[str]:
    return [each.strip() for each in re.split(r"(?<=[.!?])\s+|(?<=[。！？\n])", text) if each.strip()]


def _substance(text: str) -> list[str]:
    """The clauses that are more than thanks, praise or assent."""
    clauses = (clause.strip() for sentence in _sentences(text) for clause in re.split(r"[,;，；]| - |—", sentence))
    bare = ((clause, clause.strip(" .!。！~*…")) for clause in clauses)
    return [clause for clause, words in bare if re.search(r"\w", words) and not wording.is_courtesy(words)]
