"""POST /v1/models/{model}/score as plain ASGI, since routing would cost more than the score."""

from functools import cached_property
from typing import Any

from fastapi.concurrency import run_in_threadpool
from pydantic_core import from_json, to_json
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from app.api.models.registry import Registry
from app.api.models.scoring.service import issue_score
from app.errors import Problem
from app.platform.runtime import Runtime
from app.platform.web.problems import json_advice

_JSON = (b"content-type", b"application/json")
_MOST_BYTES, _MOST_FIELDS = 2**20, 5000


class ScoreOneLead:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @cached_property
    def _registry(self) -> Registry:
        return self._runtime.cache(Registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reference = scope["path_params"]["model"]
        version = self._registry.at_hand(reference) or await run_in_threadpool(
            self._registry.load, reference
        )
        body: bytes = (await receive())["body"]
        if len(body) > _MOST_BYTES:
            raise Problem("lead_too_large", "One lead may take up to 1 MB.", status=413)
        # curl labels any body as a form unless told otherwise, so the body itself decides.
        lead = _json_lead(body) if body.lstrip()[:1] in b"{[" else await _form_lead(scope, body)
        answer = to_json(issue_score(self._runtime, version, lead))
        headers = [_JSON, (b"content-length", b"%d" % len(answer))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": answer})


def _json_lead(body: bytes) -> dict[str, Any]:
    try:
        lead = from_json(body, cache_strings="keys")
    except ValueError as error:
        advice = json_advice(body.decode(errors="replace"))
        detail = advice or f"The lead is not valid JSON: {error}."
        raise Problem("invalid_request", detail) from None
    if not isinstance(lead, dict):
        raise Problem("invalid_request", "Send one lead as an object, or a list to /score/batch.")
    return lead


async def _form_lead(scope: Scope, body: bytes) -> dict[str, Any]:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    try:
        form = await Request(scope, receive).form(max_files=0, max_fields=_MOST_FIELDS)
    except Exception as error:
        raise Problem("invalid_request", f"The form cannot be read: {error}") from None
    if not form:
        raise Problem("invalid_request", "Send the lead's fields as a JSON object or as a form.")
    lead: dict[str, Any] = {}
    for field, value in form.multi_items():
        # A field sent twice with two values is a list, which is refused if the model reads it.
        lead[field] = value if lead.get(field, value) == value else [lead[field], value]
    return lead
