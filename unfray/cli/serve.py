"""`unfray serve`: the graphs over HTTP, with the page."""

import importlib
import ipaddress
import logging
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import unfray
from unfray.cli import build
from unfray.cli.flags import AgentFlags, MemoryFlags, ModelFlags, StoreFlags, with_groups
from unfray.errors import ConfigError


@with_groups
def serve(
    agent: AgentFlags,
    memory: MemoryFlags,
    model: ModelFlags,
    store: StoreFlags,
    host: Annotated[str, Option(help="Any but loopback needs UNFRAY_API_KEYS.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    graph: Annotated[list[str] | None, Option(metavar="MODULE:NAME", help="Serve your own graph instead.")] = None,
    max_rounds: Annotated[int, Option(min=1, help="The most rounds of a role-play.")] = 10,
    max_length: Annotated[int, Option(min=1, help="The longest book that may be ordered.")] = 100_000,
    api_keys: Annotated[
        str | None, Option(help="Comma-separated. Safer in the environment. [env: UNFRAY_API_KEYS]")
    ] = None,
    scope: Annotated[Literal["thread", "user"], Option(help="user: remember across a user's threads.")] = "thread",
    user_header: Annotated[
        str | None, Option(metavar="NAME", help="A trusted header that names the user behind a shared key.")
    ] = None,
    access_log: Annotated[bool, Option(help="Print a line for each request.")] = True,
) -> None:
    """Serve the agent, role-play and the writer: to chat clients, through LangServe, and with a web page."""
    from unfray.server import Limits, create_app
    from unfray.settings import settings

    if not api_keys and (secret := settings().api_keys):
        api_keys = secret.get_secret_value()
    keys = (api_keys or "").replace(",", " ").split()
    if graph and scope == "user":
        raise ConfigError('--scope does not change your own graph. Give it Memory(scope="user").')
    listener, threads = _listen(host, port, bool(keys)), build.open_store(store)
    with listener, threads:
        graphs = dict(map(_own_graph, graph or ()))
        if not graphs:
            graphs["agent"] = build.open_agent(agent, build.tools_of(agent), memory, model, threads, scope)
            shared: dict[str, Any] = {"model": build.open_model(model), "checkpointer": threads}
            graphs["roleplay"] = unfray.create_roleplay(**shared, max_rounds=max_rounds, memory=build.memory_of(memory))
            graphs["writer"] = unfray.create_writer(**shared, max_length=max_length)
        limits = Limits()
        app = create_app(graphs, threads, api_keys=keys, limits=limits, user_header=user_header)
        shown = f"[{host}]" if ":" in host else host
        url = f"http://{shown}:{listener.getsockname()[1]}/"
        print(f"Serving {', '.join(graphs)} at {url}", file=sys.stderr, flush=True)
        logging.getLogger("unfray.access").setLevel(logging.INFO if access_log else logging.WARNING)
        _run(app, listener, limits.drain)


def _listen(host: str, port: int, has_keys: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not has_keys and not ipaddress.ip_address(address[0]).is_loopback:
            raise ConfigError(f"To listen on {host}, set UNFRAY_API_KEYS: others could otherwise read every thread.")
        listener = socket.create_server(address, family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _own_graph(address: str) -> tuple[str, Any]:
    from unfray.models.endpoint import without_keys

    module, _, name = address.rpartition(":")
    if module.endswith(".py"):
        sys.path.append(str(Path(module).parent.resolve()))
        module = Path(module).stem
    sys.path.append(os.fspath(Path.cwd()))
    try:
        found = getattr(importlib.import_module(module), name)
        return name, found() if callable(found) else found
    except Exception as error:
        raise ConfigError(without_keys(f"Cannot load the graph {address}: {type(error).__name__}: {error}")) from error


def _run(app: Any, listener: socket.socket, drain: Callable[[], None]) -> None:
    import asyncio

    import uvicorn
    from sse_starlette.sse import AppStatus

    from unfray.server.limits import GRACE_SECONDS

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            asyncio.get_running_loop().call_later(GRACE_SECONDS, drain)
            await super().shutdown(sockets)

    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]  # or the signal cuts every stream
    Server(uvicorn.Config(app, log_level="warning", access_log=False, ws="none")).run([listener])
