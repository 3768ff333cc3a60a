"""`unfray profile`: read, correct and delete what is known of a user."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option, Typer

from unfray.cli.build import open_store
from unfray.cli.flags import PLAIN, Json, StoreFlags, with_groups
from unfray.cli.output import say_json, say_table

app = Typer(help="Read, correct and delete what is known of a user.", **PLAIN)

User = Annotated[str, Option("--user-id", metavar="NAME", help="Whose profile it is.")]
Entity = Annotated[str, Argument(metavar="ENTITY", help="A name, as `show` prints it. The user is User.")]


@app.command()
@with_groups
def show(store: StoreFlags, user_id: User, as_json: Json = False) -> None:
    """List the facts, each with its date and its message."""
    facts = open_store(store).profile(user_id)
    if as_json:
        say_json(list(map(asdict, facts)))
        return
    rows = [
        [f.name, f.attribute, f.value, f.time, "corrected" if f.corrected else f"{f.thread_id} #{f.position}"]
        for f in facts
    ]
    nothing = "Nothing is known of this user. Facts are kept with --user-id and --entities."
    say_table(["ENTITY", "ATTRIBUTE", "VALUE", "DATE", "SOURCE"], rows, nothing)


@app.command("set")
@with_groups
def set_(store: StoreFlags, user_id: User, entity: Entity, attribute: str, value: str) -> None:
    """Set a fact. It stands until the user says otherwise."""
    open_store(store).correct_fact(user_id, entity, attribute, value)


@app.command()
@with_groups
def delete(
    store: StoreFlags,
    user_id: User,
    entity: Entity,
    attribute: Annotated[str | None, Argument(help="Without it, all that is known of the entity.")] = None,
) -> None:
    """Delete a fact with its earlier values. The messages stay."""
    open_store(store).delete_fact(user_id, entity, attribute)
