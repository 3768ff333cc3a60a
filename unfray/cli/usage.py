"""`unfray usage`: the tokens that the server's runs have used."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated

from typer import Option

from unfray.cli.build import open_store
from unfray.cli.flags import Json, StoreFlags, with_groups
from unfray.cli.output import say_json, say_table

Day = Annotated[datetime | None, Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="A day of UTC, which counts.")]


@with_groups
def usage(
    store: StoreFlags,
    user_id: Annotated[str | None, Option(metavar="NAME", help="Only this user's.")] = None,
    since: Day = None,
    until: Day = None,
    as_json: Json = False,
) -> None:
    """List the tokens that the server has used, by user, thread and model."""
    from unfray.store.usage import COUNTS

    records = open_store(store).usage(user_id=user_id, since=since, until=until)
    if as_json:
        say_json(list(map(asdict, records)))
        return
    headings = ["USER", "THREAD", "MODEL", *(name.removesuffix("_tokens").upper() for name in COUNTS)]
    rows = [[r.user_id, r.thread_id or "-", r.model, *(getattr(r, name) for name in COUNTS)] for r in records]
    say_table(headings, rows, "No usage is recorded. Only the runs of `unfray serve` are.")
