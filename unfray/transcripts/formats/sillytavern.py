"""SillyTavern's chat file: a line about the chat, and then a line for each message."""

import re
from typing import Any

from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Draft, Record, marker, said

NAME = "SillyTavern"

_OWN_TIME = re.compile(r"(\d{4})-(\d\d?)-(\d\d?) ?@(\d\d?)h ?(\d\d?)m ?(\d\d?)s.*")


def recognises(first_line: Record) -> bool:
    return "chat_metadata" in first_line or first_line.keys() >= {"user_name", "character_name"} or "mes" in first_line


def read(lines: list[Record], account: Account) -> Draft:
    head, rows = ({}, lines) if "mes" in lines[0] else (lines[0], lines[1:])
    character = next((row.get("name") for row in rows if not row.get("is_user") and not _is_notice(row)), None)
    began = head.pop("create_date", None) or (rows and rows[0].get("send_date"))
    if rows and (head.get("chat_metadata") or {}).pop("main_chat", None):  # a branch has the first line of its chat
        began = f"{began} {len(rows)} {rows[-1].get('send_date')} {rows[-1]['mes']}"
    account.leave_rest(head | {"user_name": None, "character_name": None})  # each message names its speaker
    records = [record for row in rows if (record := _record(row, account))]
    return Draft(records, character, began and f"{character} {began}")


def _record(row: Record, account: Account) -> Record | None:
    """A message that was only hidden from the model was still said, and is kept."""
    extra = row.get("extra") or {}
    if _is_notice(row):
        account.leave("a comment, or a notice of SillyTavern's own")
        return None
    account.leave("a swipe that was not chosen", sum(swipe != row["mes"] for swipe in row.pop("swipes", None) or ()))
    for key in ("swipe_info", "gen_started", "gen_finished", "force_avatar", "original_avatar"):
        row.pop(key, None)
    images = extra.pop("media", None) or [image for image in [extra.pop("image", None)] if image]
    account.leave("an attached file, of which only the name is kept", len(images))
    role = "user" if row.get("is_user") else "system" if extra.get("type") == "narrator" else "assistant"
    parts = [row.pop("mes"), *(marker("image") for _ in images)]
    for file in extra.pop("files", None) or filter(None, [extra.pop("file", None)]):
        account.leave("an attached file, of which only the name is kept", not file.get("text"))
        parts.append(f"[{file.get('name')}]\n{file['text']}" if file.get("text") else marker("file", file.get("name")))
    thought, time = extra.pop("reasoning", None) or "", _usual(row.pop("send_date", None))
    record = said(role, parts, time=time, thought=thought, name=row.pop("name", None))
    extra.pop("api", None)
    account.leave_rest(row)
    return record


def _is_notice(row: Record) -> bool:
    return bool(row.get("is_system")) and (row.get("extra") or {}).get("type") not in (None, "narrator")


def _usual(time: Any) -> Any:
    found = _OWN_TIME.fullmatch(time) if isinstance(time, str) else None
    return "{}-{:02}-{:02}T{:02}:{:02}:{:02}".format(*map(int, found.groups())) if found else time
