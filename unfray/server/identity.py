"""Who is calling. It comes from a key, a trusted header or the application's sign-in, and never from a body."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from fastapi import HTTPException, Request

from unfray.errors import InputError
from unfray.sync_bridge import call_user_code

Owner = Callable[[Request], str | Awaitable[str]]

KEY_PREFIX = "unfray.owner"  # in the ASGI scope: what the ids of its key's threads begin with
LOCAL_USER = "local"  # the only user of a server that has no keys and no sign-in

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Identity:
    prefix: str = ""  # what the ids of their threads begin with in the store
    user_id: str = LOCAL_USER  # whose memory and usage it is
    name: str | None = None  # as the header or the sign-in gave it

    def stored(self, thread_id: str) -> str:
        return self.prefix + thread_id

    def shown(self, stored_id: str) -> str:
        return stored_id.removeprefix(self.prefix)


Identify = Callable[[Request], Awaitable[Identity]]


async def by_key(request: Request) -> Identity:
    prefix = str(request.scope.get(KEY_PREFIX, ""))
    return Identity(prefix, prefix.removesuffix("/") or LOCAL_USER)


def by_owner(owner: Owner) -> Identify:
    """For `mount`, which lists no threads and so can take any name as it is."""

    async def identify(request: Request) -> Identity:
        name = str(await call_user_code(owner, request))
        return Identity(f"{name}/", name)

    return identify


def by_user(owner: Owner) -> Identify:
    """Each key has users of its own. A slash is escaped, so that no user's prefix begins with another's."""

    async def identify(request: Request) -> Identity:
        found: object = await call_user_code(owner, request)
        if found is None or not (name := str(found)).strip():
            raise HTTPException(401, "Sign in first.")
        if len(name) > _LONGEST_NAME:
            raise HTTPException(400, f"A user's name has at most {_LONGEST_NAME} characters.")
        key = (await by_key(request)).prefix
        return Identity(f"{key}{name.replace('%', '%25').replace('/', '%2F')}/", key + name, name)

    return identify


def from_header(header: str) -> Owner:
    """Without the header a request is refused, or all its senders would share one memory."""

    def owner(request: Request) -> str:
        names = request.headers.getlist(header)
        if len(names) != 1 or not names[0].strip():
            raise HTTPException(401, f"Name the user in one {header} header.")
        return header_text(names[0])

    return owner


def header_text(value: str) -> str:
    """Starlette reads a header as Latin-1, but clients write UTF-8."""
    return value.encode("latin-1").decode(errors="surrogateescape")


def checked_thread_id(thread: str) -> str:
    if len(thread) > 200 or "/" in thread or not thread.isprintable():
        raise InputError("thread_id must be at most 200 printable characters, with no slash.")
    return thread
