from datetime import date, datetime
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from app.api.datasets.lineage import Pulled
from app.api.datasets.tables import LONGEST_NAME
from app.api.datasets.uploads import FileForm
from app.engine.features.combining.options import Combination
from app.engine.features.combining.recipe import CombinationRecipe
from app.engine.roles.role import Role
from app.engine.tables.options import DateOrder, DecimalMark, ReadAs
from app.engine.tables.table import Column
from app.errors import Note
from app.platform.jobs.schemas import JobState
from app.platform.schemas import RequestBody

Name = Annotated[str, Field(max_length=LONGEST_NAME, pattern=r"^[^\x00]*$")]


class UploadForm(FileForm):
    name: Name | None = Field(
        None, examples=[""], description="A name to know it by. The file's name, if left out."
    )


class RecordsRequest(RequestBody):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "name": "Trade fair",
                    "records": [
                        {"lead_id": "A-001", "source": "event", "employees": 120, "won": True},
                        {"lead_id": "A-002", "source": "event", "employees": 15, "won": False},
                        {"lead_id": "A-003", "source": "web", "employees": None, "won": False},
                    ],
                }
            ]
        }
    )

    name: Name | None = Field(None, description="A name to know it by.")
    records: list[dict[str, Any]] = Field(
        min_length=1,
        description="An object for each lead or customer. A field that one lacks counts as blank.",
    )
    decimal: DecimalMark | None = Field(
        None, description='The decimal mark, for numbers sent as text, such as "1,234".'
    )
    date_order: DateOrder | None = Field(
        None, description="Whether 01/02/2026 is 1 February (dmy) or January 2 (mdy)."
    )


class CombineRequest(Combination, RequestBody):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "id_column": "visitor_id",
                    "events": [
                        {"dataset_id": "demo-activity", "time_column": "at", "type_column": "type"}
                    ],
                    "every_days": 7,
                    "outcome": {
                        "name": "bought",
                        "dataset_id": "demo-activity",
                        "where": [{"column": "type", "op": "eq", "value": "purchase"}],
                        "within_days": 60,
                    },
                }
            ]
        }
    )

    name: Name | None = Field(None, description="A name to know it by.")


class RenameRequest(RequestBody):
    model_config = ConfigDict(str_strip_whitespace=True)

    name: Name = Field(min_length=1, examples=["Trade fair, March"], description="Its new name.")


class DatasetAnswer(JobState):
    id: str = Field(description="Send this as `dataset_id` to train, evaluate, target or value.")
    name: str = Field(description="The name that you know it by.")
    rows: int | None = Field(None, description="How many rows of data it has, once it is ready.")
    columns: list[Column] = Field([], description="Each column's type and what it holds.")
    read_as: ReadAs | None = Field(None, description="How the file was read.")
    notes: list[Note] = Field([], description="What was skipped, repaired or left in doubt.")
    created_at: datetime = Field(description="When it was uploaded.")
    id_column: str | None = Field(None, description="If it was combined: the leads' id.")
    as_of: date | list[date] | None = Field(
        None, description="If it was combined on dates: those. Each row has its own in `as_of`."
    )
    roles: list[Role] = Field(
        [],
        description="If it was combined: which columns were taken as ids, times, types and keys.",
    )
    pull: Pulled | None = Field(
        None, description="If it was pulled: the connection and the request, which a sync repeats."
    )
    results_of: str | None = Field(None, description="If it holds a campaign's results: its id.")
    recipe: CombinationRecipe | None = Field(None, description="How it was combined, if it was.")
