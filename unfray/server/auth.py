"""Who may come in: the Host, the Origin and the key are checked before any route."""

import base64
import hashlib
import hmac
from collections.abc import Collection
from contextlib import suppress

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from unfray.server.chat.errors import openai_error_response
from unfray.server.identity import KEY_PREFIX
from unfray.server.route_class import error_response, path_in_app

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class AuthMiddleware:
    """With the application's own sign-in, any Host will do, as it does with keys."""

    def __init__(self, app: ASGIApp, keys: Collection[str], has_sign_in: bool = False) -> None:
        self._app, self._is_open = app, not (keys or has_sign_in)
        # A slow hash names a key's threads, so that the store does not help anyone to guess the key.
        named = {key.encode(): hashlib.scrypt(key.encode(), salt=b"unfray owner", n=2**14, r=8, p=1) for key in keys}
        self._owners = {key: f"key-{name[:12].hex()}/" for key, name in named.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (refusal := self._refusal(scope)):
            return await self._app(scope, receive, send)
        respond = openai_error_response if path_in_app(scope).startswith("/v1/") else error_response
        return await respond(refusal)(scope, receive, send)

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if self._is_open and host not in LOOPBACK and host.rpartition(":")[0] not in LOOPBACK:
            return HTTPException(403, "The Host header must name this machine, since no keys are set.")
        if headers.get("origin", f"://{host}").lower().partition("://")[2] != host:
            return HTTPException(403, "The Origin header names another site.")
        given = _key_in(headers)
        matching = (owner for key, owner in self._owners.items() if hmac.compare_digest(key, given))
        scope[KEY_PREFIX] = next(matching, "")
        if self._owners and not scope[KEY_PREFIX] and path_in_app(scope) not in ("/health", "/ready"):
            challenge = {"WWW-Authenticate": 'Basic realm="unfray", charset="UTF-8"'}  # so that a browser asks
            return HTTPException(401, "Send a key: Authorization: Bearer KEY.", challenge)
        return None


def _key_in(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            name, _, password = base64.b64decode(value).partition(b":")
            return password or name
    return (value.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", "")).encode("latin-1")
