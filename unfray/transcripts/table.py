"""CSV: a row for each message, as we write it and as spreadsheets save it."""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from itertools import islice
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from unfray.errors import InputError
from unfray.forks import ForkSafeLock
from unfray.messages.convert import type_of
from unfray.messages.marks import as_json, calls_of, metadata_of, time_of
from unfray.transcripts import dialects, times
from unfray.transcripts.account import Account, holds_text
from unfray.transcripts.conversation import Conversation
from unfray.transcripts.formats import sessions
from unfray.transcripts.readable import name_of, shown
from unfray.transcripts.settling import settled
from unfray.transcripts.source import MAX_BYTES, on_line, plain_name

_OURS = ("type", "content", "timestamp", "name", "tool_calls", "tool_call_id")
_TITLES = {  # the first title that a file has is the column; the others are metadata
    "type": ("role", "type", "messagetype", "from", "speaker", "sender", "角色", "类型"),
    "content": ("content", "message", "text", "value", "内容", "消息"),
    "timestamp": ("timestamp", "time", "datetime", "createdat", "时间", "时间戳"),
    "name": ("name",),
    "tool_calls": ("toolcalls",),
    "tool_call_id": ("toolcallid",),
    "thread": sessions.KEYS,
}
_HEADER_WITHIN = 20  # lines
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@－＝＋＠])")  # with the quotes, so that adding one can be undone
_limit_lock = ForkSafeLock()


def write(messages: list[BaseMessage]) -> str:
    output = io.StringIO()
    output.write("\ufeff" + ",".join(_OURS) + "\n")  # without the BOM, Excel reads UTF-8 as a local code page
    writer = csv.writer(output, quoting=csv.QUOTE_ALL, lineterminator="\n")
    for message in messages:
        calls = [{"id": call["id"], "name": call["name"] or "", "args": call["args"]} for call in calls_of(message)]
        time = time_of(message)
        cells = [
            type_of(message),
            shown(message),
            time.isoformat() if time else "",
            name_of(message),
            as_json(calls) if calls else "",
            message.tool_call_id if isinstance(message, ToolMessage) else "",
        ]
        writer.writerow(f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells)
    return output.getvalue()


def read(text: str, account: Account) -> list[Conversation]:
    skipped, delimiter, titles = _header(text)
    with on_line(skipped):
        columns = _columns(titles)
    padded = any(title.startswith(" ") for title in titles[1:])
    rows = _rows("".join(text.split("\n", skipped)[skipped:]), skipped, delimiter, padded)
    records = [(line, _record(line, cells, columns)) for line, cells in rows]
    order = times.order_of(record.get("timestamp", "") for _, record in records)
    threads: dict[str, list[BaseMessage]] = defaultdict(list)
    thread = ""
    for line, record in records:
        thread = record.pop("thread", "").strip() or thread
        with on_line(line):
            threads[thread].append(message := _message(record, order))
        for column in filter(lambda name: holds_text({name: record[name]}), metadata_of(message)):
            account.leave(f"the column {column!r}, which is kept only as metadata")
    return [_conversation(*each) for each in threads.items()] or [Conversation([])]


def _conversation(session: str, rows: list[BaseMessage]) -> Conversation:
    messages = settled(sessions.in_order([[row] for row in rows]) if session else rows)
    return Conversation(messages, origin=sessions.origin_of(session, messages), is_log=True)


def _header(text: str) -> tuple[int, str, list[str]]:
    """The header's line, its delimiter and its titles. A heading or a note may stand above it."""
    lines = ((number, line) for number, line in enumerate(text[:100_000].split("\n"), 1) if line.strip())
    for number, line in islice(lines, _HEADER_WITHIN):
        for delimiter in ",;\t|":
            titles = next(csv.reader([line.replace("\r", "")], delimiter=delimiter))
            names = {plain_name(title.strip(' "')) for title in titles}
            if names.intersection(_TITLES["type"]) and names.intersection(_TITLES["content"]):
                return number, delimiter, titles
            if any(titles[1:]) and dialects.type_named(titles[0]):
                raise InputError(f"Line {number}: A message comes before any header. Add the line: type,content")
    raise InputError(
        "Line 1: This is neither JSON nor a CSV table whose header has a 'type' and a 'content' column. "
        "Markdown and text exports cannot be imported."
    )


def _columns(titles: list[str]) -> list[str]:
    columns = [title.strip().strip('"') for title in titles]
    names = [plain_name(column) for column in columns]
    if twice := next((name for name, count in Counter(names).items() if name and count > 1), None):
        raise InputError(f"Two columns are called {twice!r:.40}. Remove or rename one.")
    columns = [column.title() if column in _TITLES else column for column in columns]
    for field, known in _TITLES.items():
        if title := next((title for title in known if title in names), None):
            columns[names.index(title)] = field
    return columns


def _rows(body: str, skipped: int, delimiter: str, padded: bool) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with its first line."""
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=padded, strict=True)
    rows, line = [], skipped + 1
    with _limit_lock:  # the limit on a cell's size belongs to the whole process
        usual = csv.field_size_limit(MAX_BYTES)
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    rows.append((line, cells))
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"Line {line}: A cell's quotes do not match, or the file is cut off ({error}). "
                'Write a quote inside a cell as "".'
            ) from None
        finally:
            csv.field_size_limit(usual)
    return rows


def _record(line: int, cells: list[str], columns: list[str]) -> dict[str, str]:
    with on_line(line):
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise InputError(
                f"The row has {len(cells)} cells and the header {len(columns)}. "
                "Put a text that holds the delimiter in double quotes."
            )
        if len(cells) <= max(columns.index("type"), columns.index("content")):
            raise InputError("The row lacks a type or a content. Put a text of several lines in double quotes.")
    if set(_OURS) <= set(columns):  # only we guard formulas: in others' files the quote was said
        cells = [cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in cells]
    return {column or f"column {at}": cell for at, (column, cell) in enumerate(zip(columns, cells, strict=False), 1)}


def _message(record: dict[str, str], order: times.Order) -> BaseMessage:
    fields: dict[str, Any] = {"type": record.pop("type").strip(), "content": record.pop("content")}
    if plain_name(fields["type"]) in _TITLES["type"]:
        raise InputError("The header stands here again. Remove it, or split the file if a new conversation begins.")
    given = {column: cell.strip() for column, cell in record.items() if cell.strip()}
    fields |= {name: given.pop(name) for name in ("name", "tool_call_id") if name in given}
    if calls := given.pop("tool_calls", None):
        try:
            fields["tool_calls"] = json.loads(calls)
        except ValueError as error:
            raise InputError(f"The 'tool_calls' cell is not JSON: {error}.") from None
    if "timestamp" in given:
        given["timestamp"] = times.parse(given["timestamp"], order).isoformat()
    return dialects.read(fields | {"metadata": given})
