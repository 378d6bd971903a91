"""A file that is sent as it is made."""

import re
from collections.abc import Generator, Iterator, Mapping
from itertools import chain
from urllib.parse import quote

from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

# What is left means nothing to a header, a path or a shell's quotes.
_NOT_IN_A_NAME = re.compile(r"[^\w .,()+@-]")
_EXTENSIONS = re.compile(
    r"(?<=.)(\.(csv|tsv|txt|xls[xmb]?|ods|html?|parquet|(nd)?jsonl?|gz|zip))+$", re.I
)
# Within a file system's 255 bytes, at three for a character.
_LONGEST_STEM = 80


class Download(StreamingResponse):
    """Makes the first piece at once, so that a `Problem` with it still gets its own status."""

    def __init__(
        self, pieces: Iterator[bytes], *, headers: Mapping[str, str], media_type: str
    ) -> None:
        super().__init__(chain([next(pieces)], pieces), headers=headers, media_type=media_type)
        self._pieces = pieces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            # If the reader has gone, only the garbage collector would free the rows and files.
            if isinstance(self._pieces, Generator):
                await run_in_threadpool(self._pieces.close)


def csv_download(
    pieces: Iterator[bytes], name: str, headers: Mapping[str, str] | None = None
) -> Download:
    return Download(
        pieces, headers=saved_as(name, "csv") | dict(headers or {}), media_type="text/csv"
    )


def saved_as(name: str, extension: str) -> dict[str, str]:
    """The header that names a download (RFC 6266). `name` may be any text of a user's."""
    stem = " ".join(_NOT_IN_A_NAME.sub(" ", name).split()).strip(" .-")
    if len(stem) > _LONGEST_STEM:  # The end says which of a subject's files it is.
        stem = f"{stem[: _LONGEST_STEM // 2]}...{stem[-_LONGEST_STEM // 2 :]}"
    whole = f"{stem or 'download'}.{extension}"
    plain = re.sub(r"[^ -~]", "_", whole)
    exact = "" if plain == whole else f"; filename*=UTF-8''{quote(whole)}"
    return {"Content-Disposition": f'attachment; filename="{plain}"{exact}'}


def without_extension(name: str | None) -> str:
    """An uploaded file's name, to be part of another."""
    return _EXTENSIONS.sub("", name or "")
