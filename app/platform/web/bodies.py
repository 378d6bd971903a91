"""Limits on a request's body, applied before anything parses it."""

import re
from dataclasses import dataclass

import numpy as np
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from app.errors import Problem
from app.platform.settings import Settings

MOST_KEYLESS_BYTES = 2**20  # A webhook of a thousand events is half of this.
# Each piece of an upload is handed to a thread to be written, which costs more than the writing.
_PIECE_BYTES = 2**20

_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_PAIR = re.compile(rb"\\u[dD][89abAB]..\\u[dD][c-fC-F]..").sub
_LONE_HALF = re.compile(rb"\\u[dD][89a-fA-F]").search
_DEPTH_STEP = np.zeros(256, np.int8)
_DEPTH_STEP[list(b"[{")] = 1
_DEPTH_STEP[list(b"]}")] = -1


@dataclass(frozen=True)
class SizeLimit:
    what: str
    most: int
    source: str
    remedy: str

    def exceeded(self) -> Problem:
        detail = f"The {self.what} is larger than the limit of {self.most:,} bytes ({self.source})."
        return Problem(f"{self.what}_too_large", f"{detail} {self.remedy}.", status=413)


def upload_limit(settings: Settings) -> SizeLimit:
    remedy = "Compress it with gzip or split it"
    return SizeLimit("upload", settings.max_upload_bytes, "LEADLIFT_MAX_UPLOAD_BYTES", remedy)


def body_limit(settings: Settings) -> SizeLimit:
    remedy = "Send the rows as a file"
    return SizeLimit("body", settings.max_json_bytes, "LEADLIFT_MAX_JSON_BYTES", remedy)


def keyless_limit(settings: Settings) -> SizeLimit:
    if settings.max_json_bytes <= MOST_KEYLESS_BYTES:
        return body_limit(settings)
    return SizeLimit("body", MOST_KEYLESS_BYTES, "for an address with no API key", "Split it")


def limited(receive: Receive, limit: SizeLimit) -> Receive:
    """Pass a body through in large pieces, and refuse it as soon as it is too large."""
    seen = 0

    async def counted() -> Message:
        nonlocal seen
        pieces, start = [], seen
        while (message := await receive())["type"] == "http.request":
            pieces.append(message.get("body", b""))
            seen += len(pieces[-1])
            if seen > limit.most:
                raise limit.exceeded()
            if seen - start >= _PIECE_BYTES or not message.get("more_body"):
                return {**message, "body": b"".join(pieces)}
        return message

    return counted


async def read_start(receive: Receive, most: int) -> tuple[bytes, bool]:
    """A whole body, or its first pieces once they pass `most` bytes; and whether there is more."""
    body = b""
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message["body"]
        more = message.get("more_body", False)
        if not more or len(body) > most:
            return body, more


def check_json(body: bytes, settings: Settings) -> None:
    most = settings.max_json_depth
    if body.count(b"{") + body.count(b"[") > most and json_depth(body) > most:
        raise Problem(
            "json_too_deep",
            f"The JSON is nested more than {most} levels deep (LEADLIFT_MAX_JSON_DEPTH).",
        )
    # Python's parser lets half of an escaped pair through, as text that nothing can encode again.
    if b"\\u" in body and _LONE_HALF(_PAIR(b"", body.replace(b"\\\\", b"  "))):
        detail = "The JSON holds half of a character's \\u pair, as when an emoji is cut in two."
        raise Problem("invalid_request", detail)


def json_depth(text: bytes) -> int:
    """The deepest nesting of brackets outside strings, found without building any object."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _ALL_BUT_STRUCTURE), np.uint8)
    in_string = np.logical_xor.accumulate(marks == ord('"'))
    return int(np.cumsum(_DEPTH_STEP[marks[~in_string]], dtype=np.int32).max(initial=0))


def replay(body: bytes, receive: Receive, more: bool = False) -> Receive:
    """A `receive` whose first message gives what has been read of the body already."""
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": more}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again
