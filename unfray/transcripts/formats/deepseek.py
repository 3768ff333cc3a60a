"""DeepSeek's export: a tree like ChatGPT's, whose messages are lists of fragments."""

from typing import Any

from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Draft, Record, marker, said
from unfray.transcripts.formats.trees import live_branch

NAME = "DeepSeek"


def recognises(record: Record) -> bool:
    nodes = record["mapping"].values() if isinstance(record.get("mapping"), dict) else ()
    return any(isinstance(node, dict) and "fragments" in (node.get("message") or ()) for node in nodes)


def read(record: Record, account: Account) -> Draft:
    records = []
    for node in live_branch(record.pop("mapping"), record.pop("current_node", None), "parent", _time_of, account):
        if message := node.get("message"):
            records += _records(message, account)
        account.leave_rest(node)
    return Draft(records, record.pop("title", None), record.get("id"))


def _time_of(node: Record) -> Any:
    return (node.get("message") or {}).get("inserted_at")


def _records(message: Record, account: Account) -> list[Record]:
    time, fragments = message.pop("inserted_at", None), message.pop("fragments")
    files = [file for holder in (message, *fragments) for file in holder.pop("files", None) or ()]
    account.leave("an attached file, of which only the name is kept", len(files))
    asked: list[str] = [marker("file", file.pop("file_name", None)) for file in files]
    account.leave_rest(files, "files")
    replies = []
    for fragment in fragments:
        match fragment["type"]:
            case "REQUEST":
                asked.append(fragment.pop("content"))
            case "THINK":
                replies.append(said("assistant", time=time, thought=fragment.pop("content") or ""))
            case "RESPONSE" | "TEMPLATE_RESPONSE":
                replies.append(said("assistant", fragment.pop("content"), time=time))
        account.leave_rest(fragment, "fragments", fragment["type"])
    return [said("user", asked, time=time), *replies]
