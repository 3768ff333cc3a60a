"""Tool calls put together from streamed pieces, whatever their server does with indexes and ids."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Draft:
    id: str | None = None
    index: int | None = None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    signature: Any = None
    error: str | None = None

    @property
    def args(self) -> str:
        joined = "".join(self.pieces)
        growing = len(self.pieces) > 1 and all(map(str.startswith, self.pieces[1:], self.pieces))
        return self.pieces[-1] if growing and not _is_whole(joined) else joined  # some send all so far, each time

    def is_whole(self) -> bool:
        return bool(self.pieces) and self.pieces[-1].rstrip()[-1:] in '}]"' and _is_whole(self.args)


def add_piece(drafts: list[Draft], piece: Mapping[str, Any], names: Collection[str]) -> None:
    call_id, index, name, args = (piece.get(key) for key in ("id", "index", "name", "args"))
    placed = [draft for draft in drafts if index is None or draft.index == index]
    same_id = [draft for draft in placed if call_id and draft.id == call_id]
    draft = next(reversed(same_id or placed), None)
    if draft is None and drafts and not name and not call_id:
        draft = drafts[-1]
    if draft and args and args.lstrip().startswith("{") and draft.is_whole():
        if (draft.args == "{}" and not name) or (args == draft.args and call_id in (None, draft.id)):
            draft.pieces.clear()  # a placeholder, or the same call once more
        else:
            name, draft = name or draft.name, None
    elif draft and name and draft.name:
        other_id = call_id and draft.id and call_id != draft.id
        if other_id or (name != draft.name and (draft.name in names or draft.pieces)):
            draft = None
    if draft is None:
        draft = Draft(index=index)
        drafts.append(draft)
    draft.id = draft.id or call_id
    if name and name != draft.name:
        draft.name += name
    if args:
        draft.pieces.append(args)


def _is_whole(args: str) -> bool:
    try:
        json.loads(args, strict=False)
    except (ValueError, RecursionError):
        return False
    return True
