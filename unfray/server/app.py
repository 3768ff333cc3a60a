"""Graphs in a FastAPI app: a user's own, or ours with its page."""

import re
import warnings
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph, StateGraph

from unfray.errors import ConfigError
from unfray.graphs import ThreadGraph, compile_graph
from unfray.server.auth import AuthMiddleware
from unfray.server.limits import Limits
from unfray.server.route_class import route_class
from unfray.server.runnable import GraphRunnable
from unfray.server.threads import add_thread_routes
from unfray.store import ThreadStore
from unfray.sync_bridge import call_user_code

AnyGraph = CompiledStateGraph[Any, Any, Any, Any] | StateGraph[Any, Any, Any, Any]

_POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"


def mount(
    app: FastAPI,
    graph: AnyGraph,
    path: str = "/agent",
    *,
    store: ThreadStore | None = None,
    owner: Callable[[Request], str | Awaitable[str]] | None = None,
    context: Callable[[Request], Any] | None = None,
    context_fields: Collection[str] | None = None,
    dependencies: Sequence[Any] = (),
    limits: Limits | None = None,
) -> ThreadGraph:
    """Add a graph's LangServe routes to your app. Gives the graph as it is served. See docs/server.md."""
    limits, served = limits or Limits(), _threaded(graph, store)
    runnable = GraphRunnable(re.sub(r"\W", "", path) or "graph", served, limits, context, context_fields)
    router = APIRouter(
        route_class=route_class(limits, _prefix(owner) if owner else _by_key),
        dependencies=[*dependencies, Depends(runnable.read_inputs)],  # last, so that a refused caller costs little
    )
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # LangServe's own use of pydantic
        runnable.add_to(router, path.rstrip("/"))
    app.include_router(router)
    return served


def create_app(
    graphs: Mapping[str, AnyGraph], store: ThreadStore, *, api_keys: Collection[str] = (), limits: Limits | None = None
) -> FastAPI:
    """What `unfray serve` runs: each graph under its name, the thread routes and the page, behind the keys."""
    app, limits = FastAPI(title="unfray", version=version("unfray"), redoc_url=None), limits or Limits()
    app.add_middleware(AuthMiddleware, keys=api_keys)
    served = {name: mount(app, graph, f"/{name}", store=store, limits=limits) for name, graph in graphs.items()}
    router = APIRouter(route_class=route_class(limits, _by_key), tags=["threads"])
    add_thread_routes(router, store, served)
    app.include_router(router)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/graphs")
    async def list_graphs() -> list[str]:
        return list(served)

    page = _Page(directory=Path(__file__).with_name("page"))
    app.mount("/page", page)

    @app.get("/", include_in_schema=False)
    async def index(request: Request) -> Response:
        return await page.get_response("index.html", request.scope)

    return app


class _Page(StaticFiles):
    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers.update(
            {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache", "Referrer-Policy": "same-origin"}
        )
        return response


def _threaded(graph: AnyGraph, store: ThreadStore | None) -> ThreadGraph:
    """With the run wrapper, and with a checkpointer: its own, or else the store."""
    if not isinstance(graph, CompiledStateGraph | StateGraph):
        raise ConfigError(f"A {type(graph).__name__} is not a LangGraph graph.")
    if isinstance(graph, StateGraph):
        return compile_graph(graph, store or ThreadStore())
    saver = graph.checkpointer if isinstance(graph.checkpointer, BaseCheckpointSaver) else store or ThreadStore()
    return compile_graph(graph.copy({"checkpointer": saver}))


def _by_key(request: Request) -> str:
    return str(request.scope.get("unfray.owner", ""))


def _prefix(owner: Callable[[Request], str | Awaitable[str]]) -> Callable[[Request], Awaitable[str]]:
    async def prefix(request: Request) -> str:
        return f"{await call_user_code(owner, request)}/"

    return prefix
