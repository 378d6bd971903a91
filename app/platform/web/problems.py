"""Every refusal and failure, as RFC 9457 problem details."""

import re
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.errors import Problem
from app.platform.faults import as_problem, is_disk_full

MEDIA_TYPE = "application/problem+json"
MOST_ERRORS_SHOWN = 10

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "2"},
}

# Texts are matched too, so that no comma within one is taken for a number's.
_TEXT_OR_COMMA_IN_NUMBER = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?|(?P<comma>:\s*+-?[\d.]++,\d|\d,0\d)', re.DOTALL
)
_PLAIN_DIGITS = "as plain digits, with a point for decimals: 20000 for 20,000, and 2.5 for 2,5"


def problem_response(problem: Problem) -> Response:
    body = {**problem.as_data(), "type": "about:blank", "title": HTTPStatus(problem.status).phrase}
    content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    return Response(content, problem.status, _HEADERS.get(problem.status), MEDIA_TYPE)


def handle_problems(api: FastAPI) -> None:
    """Other exceptions pass up to the middleware, which answers them through `as_problem`."""

    @api.exception_handler(Problem)
    async def refused(_request: Request, problem: Problem) -> Response:
        return problem_response(as_problem(problem))

    @api.exception_handler(RequestValidationError)
    async def invalid(_request: Request, error: RequestValidationError) -> Response:
        errors = list(error.errors())
        if errors[0]["type"] == "json_invalid" and (advice := json_advice(error.body)):
            errors[0] = {"type": "value_error", "loc": ("body",), "msg": advice}
        return problem_response(invalid_request(errors))

    @api.exception_handler(HTTPException)
    async def not_served(request: Request, error: HTTPException) -> Response:
        response = problem_response(from_framework(request, error))
        response.headers.update(error.headers or {})
        return response

    @api.exception_handler(Exception)
    async def failed(_request: Request, error: Exception) -> Response:
        raise error


def invalid_request(errors: list[Any]) -> Problem:
    """The Problem for a list of pydantic's errors."""
    shown = [_field_error(error) for error in errors[:MOST_ERRORS_SHOWN]]
    detail = " ".join(f"`{error['field']}`: {error['message']}." for error in shown)
    if len(errors) > len(shown):
        detail += f" And {len(errors) - len(shown):,} more."
    return Problem("invalid_request", detail, errors=shown)


def json_advice(text: str) -> str | None:
    """For JSON that cannot be parsed, if the cause is a typo that the parser would not name."""
    if any(found["comma"] for found in _TEXT_OR_COMMA_IN_NUMBER.finditer(text)):
        return f"A number in JSON cannot hold a comma. Write it {_PLAIN_DIGITS}."
    return None


def _field_error(error: dict[str, Any]) -> dict[str, str]:
    place = error["loc"]
    if len(place) > 1 and place[0] in ("body", "query", "path", "header"):
        place = place[1:]
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    if error["type"] == "json_invalid":
        field = "body"
        message = f"Not valid JSON: {error['ctx']['error']} (character {place[-1]})"
    elif error["type"] == "extra_forbidden":
        message = "There is no such field; /docs lists them"
    elif error["type"] == "less_than_equal" and error["ctx"]["le"] <= 1:
        message += ". It is a fraction, such as 0.1 for 10%"
    elif error["type"] == "string_pattern_mismatch":
        message = _fault_in_text(error["input"])
    elif error["type"] == "float_parsing":
        message = f"Write a number {_PLAIN_DIGITS}"
    elif error["type"] == "int_parsing":
        message = "Write a whole number as plain digits: 20000 for 20,000"
    elif isinstance(error.get("input"), bytes):
        message = "Send JSON, with the header `Content-Type: application/json`"
    return {"field": field.lstrip(".") or "body", "message": message}


def _fault_in_text(text: str) -> str:
    """A pattern that asks for more than this gives its own rule, through `in_words`."""
    if "\0" in text:
        return "Text cannot hold a NUL character"
    if text != text.strip():
        return "It cannot begin or end with a space"
    return "It is not in the form that /docs describes"


def from_framework(request: Request, error: HTTPException) -> Problem:
    # FastAPI wraps whatever goes wrong while it reads a body in a 400.
    if isinstance(error.__cause__, Problem) or is_disk_full(error):
        return as_problem(error.__cause__ or error)
    if isinstance(error.__cause__, MemoryError):
        raise error.__cause__
    if isinstance(error.__cause__, UnicodeDecodeError):
        return Problem("invalid_request", "The JSON must be sent as UTF-8.")
    if error.status_code == 404:
        return Problem("not_found", "There is no such address; /docs lists them.", status=404)
    if error.status_code == 405:
        detail = f"This address does not take {request.method}; /docs lists what it takes."
        return Problem("method_not_allowed", detail, status=405)
    return Problem("unreadable_request", f"{error.detail.rstrip('.')}.", status=error.status_code)
