"""A small OpenAPI spec with one model's own fields, for Power Automate and Salesforce."""

import re
import unicodedata
import zlib
from collections import Counter
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

from fastapi import APIRouter, Body, Query, Response
from pydantic_core import to_json

from app.api.models.registry import load_version
from app.api.models.schemas import ModelReference
from app.api.models.scoring.schemas import Score
from app.api.models.scoring.service import issue_score
from app.engine.families.equation_model import EquationModel
from app.engine.features.encodings import CategoryEncoding
from app.engine.features.frame import Source
from app.engine.tables.values import name_key
from app.platform.runtime import RuntimeDep
from app.platform.web.public_address import PublicUrl

router = APIRouter(tags=["CRM"])

RENAMED_ROUTE = "/v1/models/{model}/score/connector"
LONGEST_NAME = 60  # With a checksum, still short enough to read in a flow's editor.
EXAMPLES_SHOWN = 5  # Of a category's values, in a one-line hint.
Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}
NUMBER: Schema = {"type": "number", "format": "double"}
TYPES = {"number": NUMBER, "boolean": {"type": "boolean"}, "category": TEXT, "date": TEXT}


@router.get("/v1/models/{model}/connector")
def get_connector(
    runtime: RuntimeDep,
    address: PublicUrl,
    model: ModelReference,
    openapi: Annotated[
        Literal["2.0", "3.0"],
        Query(description="`2.0` for Power Automate, `3.0` for Salesforce External Services."),
    ] = "3.0",
) -> dict[str, Any]:
    """A spec to import in a low-code tool: one action, which scores a lead with this model."""
    version = load_version(runtime, model)
    names = field_names(version.scorecard)
    renamed = any(name_key(name) != name_key(column) for column, name in names.items())
    route = RENAMED_ROUTE if renamed else "/v1/models/{model}/score"
    path = route.format(model=quote(model, safe="@"))
    info = {"title": f"Leadlift {version.name}", "version": str(version.version)}
    operation: Schema = {
        "operationId": "scoreLead",
        "summary": "Score a lead",
        "description": "Gives the lead's score, its grade and the strongest reasons.",
    }
    schemas = {
        "Lead": _lead_schema(version.scorecard, names),
        "Score": _score_schema(version.scorecard, "x-nullable" if openapi == "2.0" else "nullable"),
    }
    write = _version_2 if openapi == "2.0" else _version_3
    return {"info": info, "security": [{"key": []}], **write(address, path, operation, schemas)}


@router.post(RENAMED_ROUTE, include_in_schema=False)
def score_renamed_lead(
    runtime: RuntimeDep, model: str, lead: Annotated[dict[str, Any], Body()]
) -> Response:
    """The flat scoring call, for a spec in which some column had to take another name."""
    version = load_version(runtime, model)
    columns = {name: column for column, name in field_names(version.scorecard).items()}
    lead = {columns.get(name, name): value for name, value in lead.items()}
    return Response(to_json(issue_score(runtime, version, lead)), media_type="application/json")


def field_names(model: EquationModel) -> dict[str, str]:
    """An Apex identifier for each column.

    Where tidying a name would lose part of it, a checksum of the column's name is added. Then two
    columns stay apart, and a spec imported today still fits later versions of the model.
    """
    columns = [source.name for source in model.fields]
    keys = Counter(map(name_key, columns))
    names = {}
    for column in columns:
        plain = unicodedata.normalize("NFKD", column).encode("ascii", "ignore").decode()
        name = "_".join(re.findall("[A-Za-z0-9]+", plain))[:LONGEST_NAME].rstrip("_")
        if not name[:1].isalpha():
            name = f"field_{name}".rstrip("_")
        faithful = name_key(name) == name_key(column) and keys[name_key(column)] == 1
        names[column] = name if faithful else f"{name}_{zlib.crc32(column.encode()):08x}"
    return names


def _lead_schema(model: EquationModel, names: dict[str, str]) -> Schema:
    properties = {names[source.name]: _field_schema(model, source) for source in model.fields}
    if "id" not in map(name_key, properties):
        properties["id"] = {**TEXT, "description": "Your id for the lead, to be sent back."}
    required = [names[source.name] for source in model.fields if not source.had_blanks]
    return {"type": "object", "properties": properties} | (
        {"required": required} if required else {}
    )


def _field_schema(model: EquationModel, source: Source) -> Schema:
    # Examples, not an enum: a tool would refuse a new value, which the model can score.
    encoding, description = model.main.recipe.encodings.get(source.name), source.name
    if source.type == "date":
        description += ", as 2026-03-14"
    elif isinstance(encoding, CategoryEncoding) and encoding.named_levels:
        description += f", such as {', '.join(encoding.named_levels[:EXAMPLES_SHOWN])}"
    return {**TYPES[source.type], "title": source.name, "description": description}


def _score_schema(model: EquationModel, nullable: str) -> Schema:
    note = {"type": "object", "properties": dict.fromkeys(("code", "message", "column"), TEXT)}
    shapes: dict[str, Schema] = {
        "id": {**TEXT, nullable: True},
        model.value_name: NUMBER,
        "percentile": NUMBER,
        "grade": TEXT,
        "grade_meaning": TEXT,
        "reasons": {"type": "array", "items": TEXT},
        "notes": {"type": "array", "items": note},
        "model": TEXT,
        "version": {"type": "integer", "format": "int32"},
    }
    if model.segment_by:
        shapes["segment"] = TEXT
    if model.treatments:
        shapes |= {"uplift": NUMBER, "treatment": TEXT}
    shapes |= dict.fromkeys(model.follow_ups, NUMBER)
    properties = {
        name: {**shape, "description": Score.model_fields[name].description}
        for name, shape in shapes.items()
    }
    return {"type": "object", "properties": properties}


def _version_2(address: str, path: str, operation: Schema, schemas: Schema) -> Schema:
    url = urlsplit(address)
    lead = {
        "name": "lead",
        "in": "body",
        "required": True,
        "schema": {"$ref": "#/definitions/Lead"},
    }
    score = {"description": "The score.", "schema": {"$ref": "#/definitions/Score"}}
    key = {"type": "apiKey", "in": "header", "name": "Authorization", "description": "Bearer <key>"}
    return {
        "swagger": "2.0",
        "schemes": [url.scheme],
        "host": url.netloc,
        "basePath": url.path or "/",
        "consumes": ["application/json"],
        "produces": ["application/json"],
        "paths": {path: {"post": {**operation, "parameters": [lead], "responses": {"200": score}}}},
        "definitions": schemas,
        "securityDefinitions": {"key": key},
    }


def _version_3(address: str, path: str, operation: Schema, schemas: Schema) -> Schema:
    def content(name: str) -> Schema:
        return {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}

    exchange = {
        "requestBody": {"required": True, "content": content("Lead")},
        "responses": {"200": {"description": "The score.", "content": content("Score")}},
    }
    key = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.0.3",
        "servers": [{"url": address}],
        "paths": {path: {"post": {**operation, **exchange}}},
        "components": {"schemas": schemas, "securitySchemes": {"key": key}},
    }
