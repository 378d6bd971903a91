from collections.abc import Iterator

from pydantic import BaseModel, Field

from app.api.models.stored import LoadedVersion
from app.engine.scorecard.sheet import scorecard_sheet
from app.engine.scorecard.sql.expressions import Dialect
from app.engine.scorecard.sql.query import scoring_query
from app.engine.tables.writing import write_csv

# Three parts, each as long as BigQuery allows a table's name to be.
_LONGEST_TABLE_NAME = 3 * 1024


class SqlRequest(BaseModel):
    dialect: Dialect = Field("postgres", description="The database that will run the query.")
    table: str = Field(
        "leads",
        description="The table or view to score, spelt as the database stores it: `leads`, "
        "`crm.leads` or `warehouse.crm.leads`.",
        max_length=_LONGEST_TABLE_NAME,
    )


def sql(version: LoadedVersion, request: SqlRequest) -> str:
    return scoring_query(version.scorecard, request.dialect, request.table, version.reference)


def scorecard(version: LoadedVersion) -> Iterator[bytes]:
    return write_csv([scorecard_sheet(version.scorecard)], separator=",", decimal=".")
