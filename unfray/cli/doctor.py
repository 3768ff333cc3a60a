"""`unfray doctor`: check the settings, the store and the model, and say how to mend what is wrong."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import unfray
from unfray.cli import build
from unfray.cli.flags import ModelFlags, StoreFlags, with_groups
from unfray.cli.output import say
from unfray.errors import UnfrayError


@with_groups
def doctor(
    model: ModelFlags,
    store: StoreFlags,
    thorough: Annotated[bool, Option("--thorough", help="Also try a summary, a short play and a chapter.")] = False,
    language: Annotated[str, Option(help="The language of those trials, such as zh.")] = "en",
    mcp: Annotated[Path | None, Option(metavar="FILE", help="Also start the servers of this MCP file.")] = None,
) -> None:
    """Check the settings, the store and the model."""
    from unfray.cli import settings_report, trials
    from unfray.models import embedded
    from unfray.models.profiles import address_of, name_of, window_of
    from unfray.settings import settings, sources
    from unfray.tools import mcp_tools

    opened = cache(lambda: build.open_model(model))

    def check_settings() -> str:
        given = settings(model=model.model, base_url=model.base_url, api_key=model.api_key)
        key = "a key is set" if given.api_key else "no key is set"
        if given.api_key and not (given.model or given.base_url):
            key += " but unused: set UNFRAY_MODEL to use it"
        return f"{'a model is named' if given.model else 'no model is named, so the embedded one runs'}; {key}"

    def check_store() -> str:
        with build.open_store(store) as threads:
            return threads.check()

    def check_model() -> str:
        began = time.monotonic()
        unfray.create_agent(opened(), memory=unfray.Memory(recall=False)).invoke("Say OK.")
        window = f"its window is taken as {window_of(opened()):,} tokens (UNFRAY_CONTEXT_WINDOW sets it)"
        where = "" if (opened().metadata or {}).get("embedded") else f" at {address_of(opened())}"
        return f"{name_of(opened())}{where} answered in {time.monotonic() - began:.1f} s; {window}"

    def check_mcp(file: Path) -> str:
        with _held_warnings("unfray.mcp", warnings):
            names = [tool.name for tool in mcp_tools(file, skip_failed=True)]
        return f"the tools are {', '.join(names)}" if names else "no tools"

    warnings: list[str] = []
    with _held_warnings("unfray.settings", []):  # the near misses include them
        sound = _report("settings", check_settings)
    with suppress(UnfrayError):  # a .env that cannot be read has been reported
        found = sources()
        for line in settings_report.origins(found, asdict(model) | asdict(store)):
            say(f"      {line}")
        _warn("settings", settings_report.near_misses(found))
    stored = sound and _report("store", check_store)
    served = _report("mcp", partial(check_mcp, mcp)) if mcp else True
    _warn("mcp", warnings)
    given = settings(model=model.model, base_url=model.base_url) if sound else None
    if given and not (given.model or given.base_url or embedded.downloaded()):
        print("--    model: not downloaded yet; the first `unfray ask` fetches it (1.8 to 3.4 GB)")
    elif sound and _report("model", check_model):
        tried = trials.ALL if thorough else [trials.tools]
        passed = [_report(each.__name__, partial(each, opened(), language)) for each in tried]
        sound = all(passed)
    else:
        sound = False
    raise Exit(0 if sound and stored and served else 1)


def _warn(name: str, warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warn  {name}: {warning}")


@contextmanager
def _held_warnings(logger: str, held: list[str]) -> Iterator[None]:
    def hold(record: logging.LogRecord) -> bool:
        held.append(record.getMessage())
        return False

    logging.getLogger(logger).addFilter(hold)
    try:
        yield
    finally:
        logging.getLogger(logger).removeFilter(hold)


def _report(name: str, check: Callable[[], str]) -> bool:
    if sys.stdout.isatty():  # a small model on a CPU takes minutes
        print(f"...   {name}", end="\r", flush=True)
    try:
        print(f"ok    {name}: {check()}", flush=True)
    except UnfrayError as error:
        print(f"FAIL  {name}: {error}", flush=True)
        return False
    return True
