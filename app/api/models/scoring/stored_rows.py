"""Scores for a data set that is already stored."""

from collections.abc import Iterator

import polars as pl
from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from pydantic import Field

from app.api.datasets.rows import DOWNLOAD_ROWS
from app.api.datasets.service import open_table
from app.api.models.registry import load_version
from app.api.models.schemas import ModelReference
from app.api.models.scoring.score_log import score_log
from app.api.models.stored import LoadedVersion
from app.engine.decisions.forecasts.chances import chances_at_cut_off
from app.engine.scorecard.scored_file import with_scores
from app.engine.scorecard.table_scores import score_table
from app.engine.tables.table import Table
from app.engine.tables.writing import write_csv
from app.platform.runtime import Runtime, RuntimeDep
from app.platform.schemas import RequestBody
from app.platform.web.downloads import csv_download, without_extension

router = APIRouter(prefix="/v1/models/{model}/score", tags=["Scoring"])


class ScoreDatasetRequest(RequestBody):
    dataset_id: str = Field(examples=["demo-leads"], description="Leads with the model's columns.")


@router.post(
    "/dataset",
    response_class=StreamingResponse,
    responses={200: {"description": "Its rows with their scores.", "content": {"text/csv": {}}}},
)
def score_dataset(
    runtime: RuntimeDep, model: ModelReference, body: ScoreDatasetRequest
) -> StreamingResponse:
    """Score a stored data set, and get the CSV that scoring its file would give.

    It shows stored rows, so a key with the role `score` may not call it.
    """
    version = load_version(runtime, model)
    table = open_table(runtime, body.dataset_id)
    pieces = scored_file(runtime, version, table)
    return csv_download(pieces, scores_name(version, table.name), version.header)


def scores_name(version: LoadedVersion, source: str | None) -> str:
    return f"{without_extension(source) or 'Leads'} - scores by {version.name}"


def scored_file(runtime: Runtime, version: LoadedVersion, table: Table) -> Iterator[bytes]:
    """The CSV in pieces. Whatever is wrong with the table as a whole is raised by the first."""
    model = version.scorecard

    def scored(part: Table) -> pl.DataFrame:
        scores = chances_at_cut_off(model, part, score_table(model, part))
        score_log(runtime).add_table(version, part, scores)
        return with_scores(model, part, version.reference, scores)

    frames = map(scored, table.batches(DOWNLOAD_ROWS))
    return write_csv(frames, separator=table.separator, decimal=table.decimal)
