"""Text from bytes, as people save them."""

from unfray.errors import InputError

# Coloured logs and paged text are full of these, and chardet takes them for signs of binary data.
_TERMINAL_CODES = bytes.maketrans(b"\a\b\v\f\x1a\x1b", b" " * 6)
_SUPERSETS = {"ascii": "utf-8", "euc_kr": "cp949"}  # the data may be only the start of a file
_LEAST_CONFIDENCE = 0.001  # below this the result is nonsense, as for a file with damaged bytes


def decode(data: bytes, encoding: str | None = None) -> str | None:
    """The text, with U+FFFD for bytes that do not fit its encoding. None if it is not text."""
    if not (encoding := encoding or encoding_of(data)):
        return None
    return data.decode(checked(encoding), "replace").removeprefix("\ufeff")


def encoding_of(data: bytes) -> str | None:
    """The name of the codec that `decode` would use. None if the data is not text."""
    import chardet

    found = chardet.detect(
        data.translate(_TERMINAL_CODES),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data) or 1,
        compat_names=False,
        prefer_superset=False,
    )
    name = found["encoding"]
    return _SUPERSETS.get(name, name) if name and found["confidence"] >= _LEAST_CONFIDENCE else None


def checked(encoding: str) -> str:
    """The name, if it is that of a text encoding."""
    try:
        b"text".decode(encoding, "replace")
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {encoding!r}. Name one such as utf-8, gbk, big5 or cp1252.") from None
    return encoding
