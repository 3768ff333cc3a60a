"""Who may come in: the Host, the Origin and the key are checked before any route."""

import base64
import hashlib
import hmac
from collections.abc import Collection
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class AuthMiddleware:
    def __init__(self, app: ASGIApp, keys: Collection[str]) -> None:
        self._app = app
        # A slow hash names a key's threads, so that the store does not help anyone to guess the key.
        named = {key.encode(): hashlib.scrypt(key.encode(), salt=b"unfray owner", n=2**14, r=8, p=1) for key in keys}
        self._owners = {key: f"key-{name[:12].hex()}/" for key, name in named.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._owners and host not in LOOPBACK and host.rpartition(":")[0] not in LOOPBACK:
            return JSONResponse({"detail": "The Host header must name this machine, since no keys are set."}, 403)
        if headers.get("origin", f"://{host}").lower().partition("://")[2] != host:
            return JSONResponse({"detail": "The Origin header names another site."}, 403)
        given = _key_in(headers)
        matching = (owner for key, owner in self._owners.items() if hmac.compare_digest(key, given))
        scope["unfray.owner"] = next(matching, "")
        if self._owners and not scope["unfray.owner"] and scope["path"] != "/health":
            challenge = {"WWW-Authenticate": 'Basic realm="unfray", charset="UTF-8"'}  # so that a browser asks
            return JSONResponse({"detail": "Send a key: Authorization: Bearer KEY."}, 401, challenge)
        return None


def _key_in(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            name, _, password = base64.b64decode(value).partition(b":")
            return password or name
    return (value.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", "")).encode("latin-1")
