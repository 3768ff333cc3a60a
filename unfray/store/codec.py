"""Values to bytes and back. Loading builds only messages and the classes that were allowed."""

import hashlib
import logging
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import ormsgpack
from langchain_core.messages import AIMessageChunk, BaseMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from unfray.errors import StoreError
from unfray.messages.convert import CLASSES, to_dict, unchecked
from unfray.store import objects
from unfray.store.keys import Keys
from unfray.sync_bridge import WouldBlock, before_blocking
from unfray.text import well_formed

Blobs = dict[bytes, bytes]
Find = Callable[[Sequence[BaseMessage]], list[int | None]]  # the rows of messages, where they have any
Load = Callable[[Iterable[int]], list[BaseMessage]]

LONG_TEXT = 4096  # a text of this many characters, such as an image's base64, becomes a blob

MESSAGE, OBJECT, LONG_TEXT_DIGEST, RAW_TEXT, BIG_INT, WITH_ROWS, WITH_FIELDS = range(1, 8)
_CLASSES = CLASSES | {"AIMessageChunk": AIMessageChunk}
_ONLY_PLAIN = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)

# Words that most rows hold, which the compressor may refer to. They are part of the stored format.
_COMMON = ormsgpack.packb(
    """__start__ __interrupt__ __input__ __pregel_tasks branch:to:tools branch:to:memory branch:to:model
    channel_versions versions_seen updated_channels checkpoint metadata values lists source loop input step
    parents messages messages_offset summary entities fold recalled turn steps seen stale stop_reason done
    usage calls structured_response additional_kwargs reasoning_content tool_call_id tool_calls tool_call args
    name tool human model_provider openai model_name finish_reason normalized_finish_reason stop latency
    request budget estimate parts system tools recent first last shortened tally usage_metadata input_tokens
    output_tokens total_tokens input_token_details output_token_details cache_read type content
    response_metadata timestamp +00:00 id""".split()  # noqa: SIM905
)

log = logging.getLogger("unfray")


def is_message(value: Any) -> bool:
    return isinstance(value, BaseMessage) and value.type in _CLASSES


def build_message(fields: dict[str, Any]) -> BaseMessage:
    """Skips validation, so that whatever could be stored can be loaded."""
    return unchecked(_CLASSES[fields["type"]], **fields)


class Codec:
    def __init__(self, keys: Keys | None) -> None:
        self._keys, self._naming = keys, keys.naming if keys else b""
        self.term = lru_cache(maxsize=32768)(partial(self.number, size=4))
        self._serde = JsonPlusSerializer(allowed_msgpack_modules=None)

    def allow(self, classes: Iterable[tuple[str, ...] | type]) -> None:
        self._serde = self._serde.with_msgpack_allowlist(classes)

    def digest(self, data: bytes, size: int = 16) -> bytes:
        return hashlib.blake2b(data, digest_size=size, key=self._naming).digest()

    def number(self, text: str, size: int = 7) -> int:
        return int.from_bytes(self.digest(text.encode(errors="surrogatepass"), size))

    def seal(self, data: bytes) -> bytes:
        """Bytes as a row holds them. zlib's checksum shows any later damage."""
        small = len(data) < 3000  # setting up the usual tables would take longer than the work
        squeezer = zlib.compressobj(1, wbits=12 if small else 15, memLevel=4 if small else 8, zdict=_COMMON)
        squeezed = squeezer.compress(data) + squeezer.flush()
        return self._keys.encrypt(squeezed) if self._keys else squeezed

    def unseal(self, body: bytes) -> bytes:
        try:
            opener = zlib.decompressobj(zdict=_COMMON)
            data = opener.decompress((self._keys.decrypt(body) or b"") if self._keys else body)
            if opener.eof:
                return data
        except (zlib.error, TypeError):
            pass
        raise StoreError("A row of the database is damaged. It was left as it is; restore it from a backup.")

    def pack(self, value: Any, blobs: Blobs, *, lenient: bool = False, find: Find | None = None) -> bytes:
        """Long texts go into `blobs`. If `lenient`, an object that cannot be stored is kept as its repr.

        With `find`, the messages in any list are named by their rows, where they have any.
        """
        with suppress(TypeError):  # most values are short and plain, and need not be walked
            if type(value) is not bytearray and len(data := ormsgpack.packb(value, option=_ONLY_PLAIN)) < LONG_TEXT:
                return data
        before_blocking()
        return self._walk_and_pack(value, blobs, lenient, find)

    def _walk_and_pack(self, value: Any, blobs: Blobs, lenient: bool, find: Find | None) -> bytes:
        def plain(item: Any) -> Any:
            if (kind := type(item)) is str and len(item) < LONG_TEXT and (item.isascii() or well_formed(item) is item):
                return item
            if item is None or kind in (bool, float, bytes):
                return item
            if kind is int:
                return item if abs(item) < 2**63 else ormsgpack.Ext(BIG_INT, hex(item).encode())
            if kind is str:
                raw = item.encode(errors="surrogatepass")
                if len(item) < LONG_TEXT:
                    return ormsgpack.Ext(RAW_TEXT, raw)
                blobs[digest := self.digest(raw)] = raw
                return ormsgpack.Ext(LONG_TEXT_DIGEST, digest)
            if kind in (list, tuple) and find and any(map(is_message, item)):
                return ormsgpack.Ext(WITH_ROWS, ormsgpack.packb(plain_parts(item, find)))
            if kind in (list, tuple):
                return list(map(plain, item))
            if kind is dict and set(map(type, item)) <= {str}:
                return {key if key.isascii() else well_formed(key): plain(part) for key, part in item.items()}
            if is_message(item):
                return ormsgpack.Ext(MESSAGE, self.pack(to_dict(item), blobs, lenient=True))
            if find and (fields := objects.message_fields(item)):
                return ormsgpack.Ext(WITH_FIELDS, ormsgpack.packb(plain([objects.emptied(item, fields), fields])))
            try:
                return ormsgpack.Ext(OBJECT, ormsgpack.packb(self._serde.dumps_typed(item)))
            except TypeError as error:
                if fields := objects.payload_of(item):
                    return ormsgpack.Ext(WITH_FIELDS, ormsgpack.packb(plain([objects.emptied(item, fields), fields])))
                if not lenient:
                    raise StoreError(f"A {type(item).__name__} in the state cannot be stored: {error}") from None
                log.warning("A %s on a message cannot be stored; its repr is kept.", type(item).__name__)
                return plain(repr(item))

        def plain_parts(items: Sequence[Any], find: Find) -> list[list[Any]]:
            """Each part is `[start, stop]` for a run of rows, or `[item]`."""
            numbers, parts = iter(find(list(filter(is_message, items)))), list[list[Any]]()
            for item in items:
                if not is_message(item) or (seq := next(numbers)) is None:
                    parts.append([plain(item)])
                elif parts and parts[-1][1:] == [seq]:
                    parts[-1][1] += 1
                else:
                    parts.append([seq, seq + 1])
            return parts

        return ormsgpack.packb(plain(value))

    def digests(self, data: bytes) -> set[bytes]:
        """The blobs that packed data refers to."""
        found: set[bytes] = set()

        def note(code: int, payload: bytes) -> None:
            if code == LONG_TEXT_DIGEST:
                found.add(payload)
            elif code in (MESSAGE, WITH_ROWS, WITH_FIELDS):
                found.update(self.digests(payload))

        ormsgpack.unpackb(data, ext_hook=note)
        return found

    def unpack(self, data: bytes, blob: Callable[[bytes], bytes], load: Load) -> Any:
        failures: list[BaseException] = []

        def revive(code: int, payload: bytes) -> Any:
            try:
                if code == MESSAGE:
                    return build_message(self.unpack(payload, blob, load))
                if code == WITH_ROWS:
                    parts = self.unpack(payload, blob, load)
                    return [item for part in parts for item in (part if len(part) == 1 else load(range(*part)))]
                if code == WITH_FIELDS:
                    return objects.filled(*self.unpack(payload, blob, load))
                if code == OBJECT:
                    return self._serde.loads_typed(tuple(ormsgpack.unpackb(payload)))
                if code == BIG_INT:
                    return int(payload, 16)
                return (blob(payload) if code == LONG_TEXT_DIGEST else payload).decode(errors="surrogatepass")
            except (StoreError, WouldBlock) as error:  # ormsgpack would hide it behind an error of its own
                return failures.append(error)

        value = ormsgpack.unpackb(data, ext_hook=revive)
        if failures:
            raise failures[0]
        return value
