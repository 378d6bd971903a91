from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from app.api.models.registry import load_version
from app.api.models.schemas import ModelReference
from app.engine.scorecard.sheet import scorecard_sheet
from app.engine.scorecard.sql.expressions import Dialect
from app.engine.scorecard.sql.query import scoring_query
from app.engine.tables.writing import write_csv
from app.platform.runtime import RuntimeDep

router = APIRouter(prefix="/v1/models/{model}", tags=["Scoring"])

# Three parts, each as long as BigQuery allows a table's name to be.
_LONGEST_TABLE_NAME = 3 * 1024
_DIALECT = Query(description="The database that will run the query.")
_TABLE = Query(
    description="The table or view to score, spelt as the database stores it: `leads`, "
    "`crm.leads` or `warehouse.crm.leads`.",
    max_length=_LONGEST_TABLE_NAME,
)


@router.get(
    "/sql", response_class=PlainTextResponse, responses={200: {"description": "One SELECT."}}
)
def export_sql(
    runtime: RuntimeDep,
    model: ModelReference,
    dialect: Annotated[Dialect, _DIALECT] = "postgres",
    table: Annotated[str, _TABLE] = "leads",
) -> PlainTextResponse:
    """A query that scores a table inside your own database: its rows, plus `leadlift_probability`.

    The table needs the columns in the model's `features`, under the same names. A model's other
    outputs have the names that a scored file gives them.
    """
    version = load_version(runtime, model)
    query = scoring_query(version.scorecard, dialect, table, f"{version.name}@{version.version}")
    return PlainTextResponse(query, headers={"Leadlift-Model-Version": str(version.version)})


@router.get(
    "/scorecard",
    response_class=Response,
    responses={200: {"description": "The scorecard.", "content": {"text/csv": {}}}},
)
def export_scorecard(runtime: RuntimeDep, model: ModelReference) -> Response:
    """What each value of each column adds to a score, as CSV that you can check by hand."""
    version = load_version(runtime, model)
    pieces = write_csv([scorecard_sheet(version.scorecard)], separator=",", decimal=".")
    headers = {
        "Content-Disposition": 'attachment; filename="scorecard.csv"',
        "Leadlift-Model-Version": str(version.version),
    }
    return Response(b"".join(pieces), headers=headers, media_type="text/csv")
