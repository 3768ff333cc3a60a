"""Claude's export. Its messages hold the blocks of Anthropic's API, and the text of attached files."""

from unfray.transcripts.account import Account, is_within
from unfray.transcripts.conversation import Draft, Record, marker
from unfray.transcripts.formats import anthropic
from unfray.transcripts.formats.trees import live_branch

NAME = "Claude"

_PARENT = "parent_message_uuid"


def recognises(record: Record) -> bool:
    return isinstance(record.get("chat_messages"), list)


def read(record: Record, account: Account) -> Draft:
    messages = record.pop("chat_messages")
    nodes = {message.get("uuid"): message for message in messages}
    if any(_PARENT in message and message[_PARENT] in nodes for message in messages):  # older exports are flat
        account.leave("a message whose id another one has too", len(messages) - len(nodes))
        leaf = record.get("current_leaf_message_uuid")
        messages = live_branch(nodes, leaf, _PARENT, lambda message: message.get("created_at"), account)
    records = []
    for message in messages:
        records += _records(message, account)
        account.leave_rest(message, "chat_messages")
    return Draft(records, record.pop("name", None), record.get("uuid"))


def _records(message: Record, account: Account) -> list[Record]:
    role = "user" if (sender := message.pop("sender")) == "human" else sender
    text, blocks = message.pop("text", None) or "", message.pop("content", None) or []
    if not any(_stands_for(text, block) for block in blocks):
        blocks.append(text)
    elif all(block.get("type") == "text" for block in blocks):
        words = "".join(block.get("text") or "" for block in blocks)
        account.leave("a message's 'text' that differs from its 'content'", not is_within(text, words))
    read = {file.get("file_name"): file for file in message.get("attachments") or ()}
    for file in message.pop("attachments", None) or ():
        name, content = file.pop("file_name", None), file.pop("extracted_content", None)
        blocks.append(f"[{name or 'pasted text'}]\n{content or ''}")
        account.leave_rest(file, "attachments")
    names = (file.get("file_name") for key in ("files", "files_v2") for file in message.pop(key, None) or ())
    unread = [name for name in dict.fromkeys(names) if name not in read]
    account.leave("an attached file, of which only the name is kept", len(unread))
    blocks += [marker("file", name) for name in unread]
    return anthropic.records_of(role, blocks, account, message.get("created_at"))


def _stands_for(text: str, block: Record) -> bool:
    """A message's text is its blocks again, with a placeholder for a call. But some messages have only the text."""
    thought = (block.get("thinking") or "").strip()
    return bool(block.get("text")) or block.get("type") == "tool_use" or thought == text.strip()
