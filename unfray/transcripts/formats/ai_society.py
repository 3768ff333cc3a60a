"""A file of CAMEL's AI Society data: a task, and the keys `message_1`, `message_2` and so on."""

from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Draft, Record, said

NAME = "CAMEL's AI Society"


def recognises(record: Record) -> bool:
    return isinstance(record.get("message_1"), dict)


def read(record: Record, account: Account) -> Draft:
    numbers = sorted(int(number) for key in record if (number := key.removeprefix("message_")).isdecimal())
    task, specified = record.pop("original_task", None), record.pop("specified_task", None)
    records = [said("system", specified or task)] if specified or task else []
    for message in (record.pop(f"message_{number}") for number in numbers):
        role = str(message.pop("role_type", None) or message["role"]).rpartition(".")[2].lower()
        records.append(said(role, message.pop("content"), name=message.pop("role_name", None)))
        account.leave_rest(message, "message")
    for key in ("role_1", "role_2"):  # each message names its speaker
        record.pop(key, None)
    return Draft(records, task, record.get("id") and f"{record['id']} {specified or task}")
