"""From an upload's bytes to something a parser can read: its format, unzipped, in UTF-8."""

import gzip
import io
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, TextIO

from app.engine.tables.limits import ReadLimits
from app.engine.tables.note_phrases import quoted
from app.errors import Problem

SUPPORTED = (
    "Send CSV, Excel (.xlsx or .xls), an HTML table, Parquet or JSON Lines, plain or gzipped."
)

_Container = Literal["gzip", "workbook", "parquet", "text"]
_READABLE: dict[bytes, _Container] = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1\x15": "parquet",
}
# How each kind of file begins. No pattern fits a row of column names, as a bare "BM" would.
_UNREADABLE = {
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*": "an image",
    rb"\0.{3}ftyp(hei|mif|avi)|(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!DOCTYPE )?svg\b": "an image",
    rb"\0.{3}ftyp|RIFF.{4}(WAVE|AVI )|\x1aE\xdf\xa3|ID3[\2-\4]|OggS\0": "a video or a sound",
    rb"SQLite format": "a SQLite database",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!\x1a|BZh.1AY&SY|\xfd7zXZ|\(\xb5/\xfd": "an archive of a kind that is not read",
    rb"\{\\rtf": "a rich-text document",
}
_TELLING_BYTES = 4096
# Text has a few of these at most, as separators or escapes. Other data soon has nearly all.
_CONTROL_BYTES = frozenset(range(32)) - set(b"\t\n\r")
# Detection cannot tell the other code pages from Windows-1252 by a few names or signs.
_DETECTED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# Some 200,000 leads. The detector needs them in memory at once, and more would slow every upload.
_DETECTED_BYTES = 16 * 2**20


def container_of(file: BinaryIO) -> _Container:
    file.seek(0)
    start = file.read(_TELLING_BYTES)
    for signature, name in _UNREADABLE.items():
        if re.match(signature, start, re.DOTALL):
            raise unsupported(f"is {name}, not a table")
    return next((kind for magic, kind in _READABLE.items() if start.startswith(magic)), "text")


def unsupported(cause: str) -> Problem:
    return Problem("unsupported_file", f"The file {cause}. {SUPPORTED}")


def gunzip(file: BinaryIO, unpacked: BinaryIO, limits: ReadLimits) -> BinaryIO:
    file.seek(0)
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            while block := packed.read(2**20):
                limits.check_unpacked(unpacked.tell() + len(block))
                unpacked.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        detail = "The gzip file is damaged or cut short. Compress it and send it again."
        raise Problem("damaged_file", detail) from None
    return unpacked


def may_unpack_beyond(file: BinaryIO, size: int) -> bool:
    """Whether reading the file may mean more than `size` bytes. It unpacks no more than that."""
    if file.seek(0, io.SEEK_END) > size:
        return True
    container = container_of(file)
    if container != "gzip":
        # What a workbook or a Parquet file holds shows only once it is read.
        return container != "text"
    # A gzip file's own record of its size covers only its last member, and wraps at 4 GB.
    unpacked = io.BytesIO()
    try:
        gunzip(file, unpacked, ReadLimits(unpacked_bytes=size))
    except Problem as problem:
        return problem.code != "damaged_file"
    return container_of(unpacked) != "text"


def saved_as(file: BinaryIO, path: Path) -> str:
    file.seek(0)
    with path.open("wb") as copy:
        shutil.copyfileobj(file, copy)
    return str(path)


@contextmanager
def as_text(
    file: BinaryIO, encoding: str = "utf-8", *, start: int = 0, newline: str | None = ""
) -> Iterator[TextIO]:
    """A view of the file that leaves it open."""
    file.seek(start)
    text = io.TextIOWrapper(file, encoding, newline=newline)
    try:
        yield text
    finally:
        if not file.closed:
            text.detach()


def encoding_of(file: BinaryIO) -> str:
    import chardet

    file.seek(0)
    start = file.read(_DETECTED_BYTES)
    encoding = chardet.detect(
        start,
        max_bytes=_DETECTED_BYTES,
        include_encodings=_DETECTED,
        no_match_encoding=None,
        prefer_superset=False,
        compat_names=False,
    )["encoding"]
    controls = _CONTROL_BYTES.intersection(start[:_TELLING_BYTES])
    if encoding is None and len(controls) > len(_CONTROL_BYTES) / 2:
        raise unsupported("holds neither text nor a table")
    # With no verdict, as for text with control characters, decoding names the byte at fault.
    if encoding is None or encoding in ("ascii", "utf-8-sig"):
        return "utf_8"
    return encoding.replace("-", "_")


def as_utf8(file: BinaryIO, encoding: str, converted: BinaryIO) -> BinaryIO:
    try:
        with as_text(file, encoding) as source:
            while text := source.read(2**20):
                converted.write(text.encode())
    except (LookupError, ValueError) as error:
        raise wrong_encoding(encoding, error) from None
    return converted


def wrong_encoding(encoding: str, error: Exception) -> Problem:
    place = ""
    if isinstance(error, UnicodeDecodeError):
        around = error.object[max(0, error.start - 30) : error.end + 20]
        place = f" near {quoted(around.decode('ascii', 'replace'))}"
    return Problem(
        "wrong_encoding",
        f"The file cannot be read as {encoding!r}{place}. Say which encoding it has, such as "
        "cp1252, cp1250 or shift_jis, or save it as UTF-8.",
        remedy="That goes in `encoding`.",
        fields=["encoding"],
    )
