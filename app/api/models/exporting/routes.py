from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from app.api.models.exporting import importing, model_file, service
from app.api.models.registry import load_version
from app.api.models.schemas import ModelReference, VersionAnswer
from app.api.models.service import describe
from app.api.report_links import LinksDep
from app.platform.runtime import RuntimeDep
from app.platform.web.downloads import csv_download, saved_as

router = APIRouter(prefix="/v1/models")


@router.get("/{model}/export", response_model=model_file.ModelFile, tags=["Models"])
def export_model(runtime: RuntimeDep, model: ModelReference) -> Response:
    """A version as JSON, to import into another installation. It holds no lead's row."""
    file = model_file.export_model(runtime, model)
    headers = saved_as(f"{file.name} v{file.version}", "json")
    return Response(file.model_dump_json(), headers=headers, media_type="application/json")


@router.post("/import", status_code=201, tags=["Models"])
def import_model(
    runtime: RuntimeDep, links: LinksDep, body: importing.ImportRequest
) -> VersionAnswer:
    """Take an export from another installation, or the coefficients of a model from another tool.

    Coefficients give scores at once. Grades, reasons and campaigns follow their first evaluation.
    """
    return links.add(describe(runtime, importing.import_model(runtime, body)))


@router.get(
    "/{model}/sql",
    tags=["Scoring"],
    response_class=PlainTextResponse,
    responses={200: {"description": "One SELECT."}},
)
def export_sql(
    runtime: RuntimeDep,
    model: ModelReference,
    request: Annotated[service.SqlRequest, Query()],
) -> PlainTextResponse:
    """A query that scores a table inside your own database: its rows, plus `leadlift_probability`.

    The table needs the columns in the model's `features`, under the same names or those given in
    `columns`. A model's other outputs have the names that a scored file gives them.
    """
    version = load_version(runtime, model)
    query = service.sql(version, request)
    return PlainTextResponse(query, headers=version.header)


@router.get(
    "/{model}/scorecard",
    tags=["Scoring"],
    response_class=Response,
    responses={200: {"description": "The scorecard.", "content": {"text/csv": {}}}},
)
def export_scorecard(runtime: RuntimeDep, model: ModelReference) -> Response:
    """What each value of each column adds to a score, as CSV that you can check by hand."""
    version = load_version(runtime, model)
    return csv_download(
        service.scorecard(version), f"{version.name} v{version.version} - scorecard", version.header
    )
