from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from app.api.decisions.valuations.schemas import ValuationSettings
from app.api.syncs.connection_schemas import (
    FieldMap,
    FieldName,
    FieldPrefix,
    ModelName,
    PullRequest,
)
from app.api.syncs.connectors.base import CrmObject
from app.api.syncs.examples import RUNS
from app.api.syncs.retraining_verdict import Retraining
from app.engine.decisions.drift import Drift
from app.engine.tables.filters import MOST_CONDITIONS, Condition
from app.errors import Note
from app.platform.jobs.schemas import JobState
from app.platform.schemas import Answer, RequestBody
from app.platform.web.examples import shown_as_first

MOST_DAYS_APART = 366  # A schedule falls due at least once a year.
MOST_SOURCES = 50  # More than a recipe can have.
LEADS_SHOWN = 20  # Enough to see what went wrong, in an answer that is polled.


class SyncSource(PullRequest):
    """Where to read one of a model's sources, as a pull would ask for it."""

    connection_id: str | None = Field(
        None, max_length=100, description="Where to pull it from. Omitted: the sync's connection."
    )


class SyncSettings(RequestBody):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"connection_id": "connection_…", "model": "demo"}]}
    )

    connection_id: str = Field(max_length=100, description="The database or CRM to write to.")
    model: ModelName = Field(description="`name` follows the live version; `name@3` keeps to one.")
    write_to: FieldName | None = Field(
        None, description="For a database: the table of scores, which the sync makes and fills."
    )
    object: CrmObject | None = Field(
        None,
        description="For a CRM: the records that get the scores. Omitted: those that the model's "
        "data was pulled from, or else `leads`.",
    )
    valuation: ValuationSettings | None = Field(
        None, description="Write each customer's lifetime value, on a valuation's terms."
    )
    sources: dict[Annotated[str, Field(max_length=100)], SyncSource] = Field(
        {},
        max_length=MOST_SOURCES,
        description="Where to read `leads`, `joins[0]`, `events[0]`, `history[0]` or `outcome`, "
        "if that was a file or is to be read otherwise. Omitted: each is pulled as for training.",
    )
    id_column: FieldName | None = Field(
        None, description="The column under whose values scores are written. Omitted: the model's."
    )
    field_map: FieldMap = Field({})
    field_prefix: FieldPrefix = "leadlift"
    where: list[Condition] = Field(
        [],
        max_length=MOST_CONDITIONS,
        description="Score only leads that pass these. For a CRM, they name its fields.",
    )
    score_lost: bool | None = Field(
        None,
        description="Whether leads whose outcome counts as no are still scored. Omitted: not if "
        "the training data told lost leads from open ones. Won leads never are.",
    )
    every_minutes: int | None = Field(
        None,
        ge=1,
        le=MOST_DAYS_APART * 24 * 60,
        description="Run by itself this often. Omitted: only when asked.",
    )
    retrain_every_days: int | None = Field(
        None,
        ge=1,
        le=MOST_DAYS_APART,
        description="Retrain on the newest outcomes this often, and promote a better version.",
    )

    @model_validator(mode="after")
    def _retraining_follows_the_live_version(self) -> Self:
        if self.retrain_every_days and "@" in self.model:
            raise ValueError("`retrain_every_days` needs a `model` without @version")
        return self


class SyncAnswer(SyncSettings):
    model_config = ConfigDict(json_schema_extra=None)

    id: str = Field(description="The sync's id.")
    next_run_at: datetime | None = Field(description="When it next runs by itself.")
    next_retraining_at: datetime | None = Field(description="When it next retrains by itself.")
    last_retraining: Retraining | None = Field(description="The verdict of its latest retraining.")
    created_at: datetime = Field(description="When it was made.")


class RunRequest(RequestBody):
    model_config = shown_as_first(RUNS)

    dry_run: bool = Field(False, description="Show what would change, and change nothing.")
    as_of: Annotated[date, Field(ge=date(1900, 1, 1), le=date(2199, 12, 31))] | None = Field(
        None, description="Score as of the start of this day. Omitted: today, in UTC."
    )
    accept_changes: bool = Field(
        False,
        description="After a run stopped with `bad_feed`: the change is real. This run goes on, "
        "and later ones are held against it.",
    )
    full: bool = Field(False, description="Read every lead, not only those that changed.")
    retrain: bool = Field(False, description="Retrain first, and promote a better version.")

    @model_validator(mode="after")
    def _dry_runs_change_nothing(self) -> Self:
        if self.dry_run and self.retrain:
            raise ValueError("`retrain` makes a version, so it cannot be part of a `dry_run`")
        return self


class RunLeadAnswer(Answer):
    lead_id: str = Field(description="The lead's id.")
    outcome: Literal["failed", "skipped", "would_write"] = Field(description="What became of it.")
    reason: str | None = Field(description="Why it failed or was skipped.")
    before: dict[str, str | float | None] | None = Field(description="A dry run's old values.")
    after: dict[str, str | float | bool | None] | None = Field(
        description="What it would write instead."
    )


class SourceRead(Answer):
    part: str = Field(description="Its place in the model's lineage, such as `events[0]`.")
    name: str = Field(description="The name that its data set had.")
    rows: int = Field(description="How many rows it gave.")
    newest: date | None = Field(description="Its last day with a row before `as_of`, if dated.")


class RunResult(Answer):
    sources: list[SourceRead] = Field([], description="The sources that were pulled whole.")
    version: int | None = Field(None, description="The version of the model that scored.")
    read: int = Field(0, description="How many leads were read.")
    not_open: int = Field(
        0, description="Those that are won, lost, out of play or outside `where`."
    )
    unchanged: int = Field(0, description="Those that already held their score.")
    written: int = Field(0, description="Those updated or, in a dry run, that would be.")
    skipped: int = Field(0, description="Those converted or deleted before the write.")
    failed: int = Field(0, description="Those that could not be scored, or that the CRM refused.")
    drift: list[Drift] = Field([], description="How the newest leads differ from training.")
    retraining: Retraining | None = Field(None, description="The retraining, if there was one.")
    notes: list[Note] = Field([], description="What the service decided or noticed.")


class RunAnswer(RunResult, JobState):
    id: str = Field(description="The run's id.")
    sync_id: str = Field(description="The sync that it belongs to.")
    trigger: Literal["request", "schedule", "webhook"] = Field(description="What started it.")
    as_of: date = Field(description="The day that it scored for.")
    dry_run: bool = Field(description="Whether it only showed what would change.")
    leads: list[RunLeadAnswer] = Field(
        description=f"The first {LEADS_SHOWN} leads that failed, were skipped or would change. "
        "The run's `/leads` has them all."
    )
    created_at: datetime = Field(description="When it was queued.")
