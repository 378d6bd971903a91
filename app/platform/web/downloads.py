"""A file that is sent as it is made."""

from collections.abc import Generator, Iterator, Mapping
from itertools import chain

from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send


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
    saved_as = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Download(pieces, headers={**saved_as, **(headers or {})}, media_type="text/csv")
