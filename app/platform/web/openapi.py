"""The OpenAPI description: FastAPI's, with the keys and errors that the middleware adds."""

import re
from typing import Any

import orjson
from pydantic import ConfigDict, Field

from app.errors import FINDING, Question
from app.platform.schemas import Answer
from app.platform.web.paths import Paths
from app.platform.web.problems import MEDIA_TYPE

IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Any text of your own. For 24 hours, the same request with the same text gets "
    "the first answer again and creates nothing more, so it is safe to retry.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}
_REFERENCES = re.compile(r'"#/components/schemas/([^"]+)"').findall


class ProblemDetails(Answer):
    """Why a call was refused or failed. Some causes add fields of their own."""

    model_config = ConfigDict(extra="allow")

    type: str = Field(description="Always `about:blank`; use `code`.")
    title: str = Field(description="The name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    code: str = Field(description="A stable name for the cause, for programs.")
    detail: str = Field(description="The cause and what to do about it.")
    finding: str | None = Field(None, description=FINDING)
    fields: list[str] = Field([], description="The request's fields that can put it right.")
    questions: list[Question] = Field([], description="All that the data cannot settle.")


def complete_spec(spec: dict[str, Any], paths: Paths) -> dict[str, Any]:
    components = spec["components"]
    components["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer", "description": "An API key."}
    }
    details = ProblemDetails.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= details.pop("$defs") | {"ProblemDetails": details}
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            operation["security"] = [{"key": []}] if paths.needs_key(path) else []
            for parameter in operation.get("parameters", []):
                # The page fills a box from the parameter's example, and not from its schema's.
                if examples := parameter["schema"].get("examples"):
                    parameter["example"] = examples[0]
            responses = operation["responses"]
            if "201" in responses:
                operation.setdefault("parameters", []).append(IDEMPOTENCY_KEY)
            responses.pop("422", None)
            for response in responses.values():
                for content in response.get("content", {}).values():
                    content.setdefault("schema", {"type": "string"})  # Else a client drops a CSV.
            _leave_defaults_to_the_server(operation.get("requestBody"), components["schemas"])
            responses["4XX"] = {"description": "Refused: `detail` says why.", "content": problem}
            responses["5XX"] = {"description": "The server is in trouble.", "content": problem}
    return spec


def _leave_defaults_to_the_server(part: object, schemas: dict[str, Any]) -> None:
    """Put the defaults of every schema that `part` refers to into words.

    A generated client sends each `default` that it sees. That is not the same as leaving the field
    out, where a request takes what it does not give from an earlier one.
    """
    for name in set(_REFERENCES(orjson.dumps(part).decode())):
        for field in schemas[name].get("properties", {}).values():
            # A constant tells the members of a union apart, so it has to be sent.
            if "default" not in field or "const" in field:
                continue
            default = field.pop("default")
            field.setdefault("examples", [default])  # Else /docs makes up a value to send.
            if default not in ("", [], {}):
                shown = f"Default: `{orjson.dumps(default).decode()}`."
                field["description"] = f"{field.get('description', '')} {shown}".lstrip()
        _leave_defaults_to_the_server(schemas[name], schemas)
