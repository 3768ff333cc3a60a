"""For the operator: a log line a request, metrics and health checks. None holds a message, a query or a key."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from http import HTTPMethod
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unfray.server.limits import Limits
from unfray.server.route_class import USER
from unfray.store import ThreadStore
from unfray.store.usage import COUNTS, TokenCounts

log = logging.getLogger("unfray.access")

_SECONDS = (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    """Of one process. No label names a user or a thread."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("unfray_requests", "HTTP requests.", ["method", "route", "status"], registry=registry)
        self.seconds = Histogram(
            "unfray_request_seconds", "Until the end of the response.", ["route"], buckets=_SECONDS, registry=registry
        )
        self.endings = Counter("unfray_runs", "Background runs that ended.", ["graph", "status"], registry=registry)
        self._calls = Counter("unfray_model_calls", "Model calls.", ["model"], registry=registry)
        self._tokens = Counter("unfray_tokens", "Tokens of model calls.", ["model", "kind"], registry=registry)
        in_progress = Gauge("unfray_runs_in_progress", "Runs of any route.", registry=registry)
        in_progress.set_function(lambda: len(limits._running))

    def count_usage(self, by_model: Mapping[str, TokenCounts]) -> None:
        for model, counts in by_model.items():
            self._calls.labels(model).inc(counts.calls)
            for name in (name for name in COUNTS if name.endswith("_tokens")):
                self._tokens.labels(model, name.removesuffix("_tokens")).inc(max(0, getattr(counts, name)))


def add_monitoring_routes(router: APIRouter, store: ThreadStore, metrics: Metrics, guards: Sequence[Any]) -> None:
    @router.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @router.get("/ready")
    def ready() -> dict[str, str]:
        """503 if the database cannot be written, or the server is stopping."""
        if metrics.limits._is_draining:
            raise HTTPException(503, "The server is stopping.")
        store.check()
        return {"status": "ok"}

    @router.get("/metrics", dependencies=guards, response_class=Response)
    def read_metrics(request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(metrics.registry), media_type=media_type)


class MonitoringMiddleware:
    """A request goes by its route's pattern, since a path or a query may hold anything."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 499  # for a client that leaves before its response begins

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting)
        except Exception:
            status = 500
            raise
        finally:
            self._report(scope, status, time.perf_counter() - began)

    def _report(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.seconds.labels(route).observe(seconds)
        # The page asks for /markdown many times a second while an answer streams.
        if log.isEnabledFor(logging.INFO) and (route, status) != ("/markdown", 200):
            ids = {"user": scope.get(USER), "thread": scope.get("path_params", {}).get("thread_id")}
            known = "".join(f" {name}={json.dumps(value[:200])}" for name, value in ids.items() if value)
            log.info("method=%s route=%s status=%d ms=%.0f%s", method, route, status, 1000 * seconds, known)
