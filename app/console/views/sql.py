"""A model as a query for the user's own database."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from app.api.models.exporting import service as exports
from app.api.models.exporting.service import SqlRequest
from app.api.models.registry import load_version
from app.console.addresses import address
from app.console.forms.fields import Choice, Option, Text
from app.console.forms.form import Form, Hyperlink
from app.console.pages import HEADERS, form_page
from app.console.visit import Viewer
from app.engine.scorecard.sql.expressions import Dialect
from app.platform.web.downloads import saved_as

router = APIRouter(prefix="/console/models/{model}/sql")

_DATABASES: dict[Dialect, str] = {
    "postgres": "Postgres",
    "sqlite": "SQLite",
    "duckdb": "DuckDB",
    "spark": "Spark or Databricks",
    "bigquery": "BigQuery",
    "snowflake": "Snowflake",
}
# The tests run a translation of these queries on DuckDB.
_NEVER_RUN = ("bigquery", "snowflake")


@router.api_route("", methods=["GET", "POST"])
def show_sql(visit: Viewer, model: str) -> Response:
    version = load_version(visit.runtime, model)
    hint = "One query that scores a table inside your own database."
    form = Form(visit, f"{version.name} as SQL", hint=hint, button="Write the query")
    form.links.append(Hyperlink("Back to the model", address("models", version.reference)))
    options = [Option(dialect, name) for dialect, name in _DATABASES.items()]
    untried = " or ".join(_DATABASES[each] for each in _DATABASES if each in _NEVER_RUN)
    hint = f"Leadlift's queries have never been run on {untried}."
    form.add(
        Choice("dialect", "Database", options=options, default="postgres", hint=hint, required=True)
    )
    form.add(Text("table", "Table", default="leads", required=True))
    form.section("The table's names for the columns", "Only where they differ.", folded=True)
    for column in dict.fromkeys(source.column for source in version.scorecard.columns):
        form.add(Text(("columns", column), column))
    written = form.submit(_as_request, lambda asked: (asked, exports.sql(version, asked)))
    if written is None:
        return form_page(visit, form)
    asked, query = written
    return form_page(
        visit,
        form,
        "sql",
        query=query,
        download=address("models", version.reference, "sql", "file", **asked.model_dump()),
        never_run_on=_DATABASES[asked.dialect] if asked.dialect in _NEVER_RUN else None,
    )


@router.get("/file")
def download_sql(visit: Viewer, model: str, asked: Annotated[SqlRequest, Query()]) -> Response:
    version = load_version(visit.runtime, model)
    name = saved_as(f"{version.name} v{version.version} - {asked.dialect}", "sql")
    return Response(exports.sql(version, asked), headers=HEADERS | name, media_type="text/plain")


def _as_request(sent: dict[str, Any]) -> SqlRequest:
    columns = json.dumps(sent["columns"]) if "columns" in sent else None
    return SqlRequest.model_validate(sent | {"columns": columns})
