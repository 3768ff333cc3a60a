"""Graphs in a FastAPI app: a user's own, or ours with its page."""

import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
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
from unfray.server.background import BackgroundRuns
from unfray.server.books import add_book_routes, add_text_route
from unfray.server.chat.routes import add_chat_routes
from unfray.server.editing import add_editing_routes
from unfray.server.identity import Owner, by_key, by_owner, by_user, from_header
from unfray.server.imports import add_import_route
from unfray.server.limits import Limits
from unfray.server.markdown import add_markdown_route
from unfray.server.monitoring import Metrics, MonitoringMiddleware, add_monitoring_routes
from unfray.server.retrying import add_retry_route
from unfray.server.route_class import identified, route_class
from unfray.server.runnable import GraphRunnable
from unfray.server.runs import add_run_routes
from unfray.server.served import ServedGraph
from unfray.server.threads import add_thread_routes
from unfray.server.users import add_user_routes
from unfray.store import ThreadStore
from unfray.store.usage import TokenCounts, add_usage

AnyGraph = CompiledStateGraph[Any, Any, Any, Any] | StateGraph[Any, Any, Any, Any]

# Not left to `mimetypes`: on Windows it reads the registry, where scripts are often plain text.
_MEDIA_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
_POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"


def mount(
    app: FastAPI,
    graph: AnyGraph,
    path: str = "/agent",
    *,
    store: ThreadStore | None = None,
    owner: Owner | None = None,
    context: Callable[[Request], Any] | None = None,
    context_fields: Collection[str] | None = None,
    dependencies: Sequence[Any] = (),
    limits: Limits | None = None,
) -> ThreadGraph:
    """Add a graph's LangServe routes to your app. Gives the graph as it is served. See docs/server.md."""
    served = ServedGraph(path, _threaded(graph, store), limits or Limits(), context, context_fields)
    _add_langserve(app, served, path, [*dependencies, identified(by_owner(owner) if owner else by_key)])
    return served.graph


def create_app(
    graphs: Mapping[str, AnyGraph],
    store: ThreadStore,
    *,
    api_keys: Collection[str] = (),
    limits: Limits | None = None,
    owner: Owner | None = None,
    user_header: str | None = None,
    context: Callable[[Request], Any] | None = None,
    dependencies: Sequence[Any] = (),
) -> FastAPI:
    """What `unfray serve` runs: each graph under its name, the other routes and the page. See docs/team.md."""
    if owner and user_header:
        raise ConfigError("Give owner or user_header, not both.")
    limits = limits or Limits()
    metrics = Metrics(limits)
    runs = BackgroundRuns(store, limits, metrics)

    def save_usage(user_id: str, thread_id: str | None, by_model: Mapping[str, TokenCounts]) -> None:
        metrics.count_usage(by_model)
        add_usage(store, user_id, thread_id, by_model)

    app = FastAPI(title="unfray", version=version("unfray"), redoc_url=None)
    app.router.on_shutdown.append(runs.close)
    app.add_middleware(AuthMiddleware, keys=api_keys, has_sign_in=bool(owner))
    app.add_middleware(MonitoringMiddleware, metrics=metrics)

    user = from_header(user_header) if user_header else owner
    personal = [*dependencies, identified(by_user(user) if user else by_key)]
    impersonal = personal if owner else list(dependencies)  # for routes that show no user's data
    served = {
        name: ServedGraph(name, _threaded(graph, store), limits, context, save_usage=save_usage)
        for name, graph in graphs.items()
    }
    for name, each in served.items():
        _add_langserve(app, each, f"/{name}", personal)

    threads = APIRouter(route_class=route_class(limits), dependencies=personal, tags=["threads"])
    add_thread_routes(threads, store, {name: each.graph for name, each in served.items()}, runs)
    add_editing_routes(threads, store, runs)
    add_run_routes(threads, store, served, runs)
    add_retry_route(threads, store, served, runs)
    add_markdown_route(threads)
    add_book_routes(threads, store)
    uploads = APIRouter(route_class=route_class(limits, takes_json=False), dependencies=personal, tags=["threads"])
    add_import_route(uploads, store, limits)
    add_text_route(uploads, limits)
    users = APIRouter(route_class=route_class(limits), dependencies=personal, tags=["users"])
    add_user_routes(users, store, runs)
    general = APIRouter(route_class=route_class(limits))
    add_monitoring_routes(general, store, metrics, list(dependencies) if api_keys else impersonal)
    page = _Page(directory=Path(__file__).with_name("page"))

    @general.get("/graphs", dependencies=impersonal)
    async def list_graphs() -> list[str]:
        return list(served)

    @general.get("/limits", dependencies=impersonal)
    async def read_limits() -> dict[str, int]:
        """So that a client can refuse a file before it uploads it."""
        return {"body_bytes": limits.body_bytes, "import_bytes": limits.import_bytes}

    @general.get("/", include_in_schema=False, dependencies=impersonal)
    async def index(request: Request) -> Response:
        return await page.get_response("index.html", request.scope)

    for router in (threads, uploads, users, general):
        app.include_router(router)
    add_chat_routes(app, served, limits, personal, impersonal)
    app.mount("/page", page)
    return app


class _Page(StaticFiles):
    def file_response(self, full_path: str | os.PathLike[str], *args: Any, **options: Any) -> Response:
        response = super().file_response(full_path, *args, **options)
        if media_type := _MEDIA_TYPES.get(Path(full_path).suffix):
            response.headers["Content-Type"] = media_type
        response.headers.update(
            {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache", "Referrer-Policy": "same-origin"}
        )
        return response


def _add_langserve(app: FastAPI, served: ServedGraph, path: str, dependencies: Sequence[Any]) -> None:
    runnable = GraphRunnable(served)
    router = APIRouter(
        route_class=route_class(served.limits),
        dependencies=[*dependencies, Depends(runnable.read_inputs)],  # last, so that a refused caller costs little
    )
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # LangServe's own use of pydantic
        runnable.add_to(router, path.rstrip("/"))
    app.include_router(router)


def _threaded(graph: AnyGraph, store: ThreadStore | None) -> ThreadGraph:
    """With the run wrapper, and with a checkpointer: its own, or else the store."""
    if not isinstance(graph, CompiledStateGraph | StateGraph):
        raise ConfigError(f"A {type(graph).__name__} is not a LangGraph graph.")
    if isinstance(graph, StateGraph):
        return compile_graph(graph, store or ThreadStore())
    saver = graph.checkpointer if isinstance(graph.checkpointer, BaseCheckpointSaver) else store or ThreadStore()
    return compile_graph(graph.copy({"checkpointer": saver}))
