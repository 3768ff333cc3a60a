"""`unfray threads forget` and `unfray threads delete-user`."""

from typing import Annotated

from typer import Argument

from unfray.cli.build import open_for, open_store
from unfray.cli.flags import StoreFlags, UserId, with_groups
from unfray.cli.output import say
from unfray.cli.threads import Id, Yes, make_sure
from unfray.errors import InputError
from unfray.text import counted

Positions = Annotated[list[int], Argument(metavar="MESSAGE...", min=0, help="Their numbers, as `show` prints them.")]


@with_groups
def forget(store: StoreFlags, thread: Id, positions: Positions, yes: Yes = False, user_id: UserId = None) -> None:
    """Erase messages from a thread, and from its history, summaries and forks."""
    threads = open_for(store, user_id, thread)
    threads.info(thread)  # an unknown thread is an error
    messages = threads.messages(thread)
    if max(positions) >= len(messages):
        held = counted(len(messages), "message")
        raise InputError(f"There is no message {max(positions)}. Thread {thread!r} has {held}, numbered from 0.")
    make_sure(f"Forget {counted(len(set(positions)), 'message')} for good?", yes)
    threads.forget(thread, [str(messages[at].id) for at in positions])


@with_groups
def delete_user(store: StoreFlags, name: Annotated[str, Argument(metavar="NAME")], yes: Yes = False) -> None:
    """Delete a user with all their threads, and print the threads' ids."""
    threads = open_store(store)
    make_sure(f"Delete the user {name!r}, with all their threads and their profile?", yes)
    for thread_id in threads.delete_user(name):
        say(thread_id)
