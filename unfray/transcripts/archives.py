"""Which files of a zip hold conversations."""

import re
from pathlib import PurePosixPath
from zipfile import ZipFile, ZipInfo

from unfray.errors import InputError
from unfray.transcripts.account import Account

MAX_UNPACKED = 2_000_000_000  # bytes of the files that are read. The same holds for a file that is not zipped

_EXPORT = re.compile(r"(?i)conversations(?:[-_]\d+)?\.json")  # a large one comes in parts
_READABLE = (".json", ".jsonl", ".csv")
_MOST_NAMED = 10


def members_to_read(archive: ZipFile, account: Account) -> list[ZipInfo]:
    """Those of a product's export, or else all that may be read. zipfile unpacks no more than a file declares."""
    paths = {info: PurePosixPath(info.filename.replace("\\", "/")) for info in archive.infolist() if not info.is_dir()}
    paths = {info: path for info, path in paths.items() if "__MACOSX" not in path.parts and path.name != ".DS_Store"}
    if any(path.name == "[Content_Types].xml" for path in paths.values()):
        raise InputError("The file is a workbook or a document. Save it as CSV.")
    wanted = {info for info, path in paths.items() if _EXPORT.fullmatch(path.name)}
    wanted = wanted or {info for info, path in paths.items() if path.suffix.lower() in _READABLE}
    if not wanted:
        inner = next((f" Unpack it, and import {path}." for path in paths.values() if path.suffix == ".zip"), "")
        raise InputError(f"The archive holds no conversations.json, and no other JSON or CSV file.{inner}")
    if (size := sum(info.file_size for info in wanted)) > MAX_UNPACKED:
        raise InputError(f"It unpacks to {size / 10**9:.1f} GB, past the limit of {MAX_UNPACKED // 10**9} GB.")
    if any(info.flag_bits & 1 for info in wanted):
        raise InputError("The archive has a password. Unpack it first.")
    others = [path for info, path in paths.items() if info not in wanted]
    for path in others:
        is_named = len(others) <= _MOST_NAMED or path.suffix in _READABLE
        account.leave(f"the file {path.name}" if is_named else f"a file that ends in {path.suffix or 'nothing'}")
    return sorted(wanted, key=lambda info: paths[info])
