from collections.abc import Iterator, Mapping
from typing import Any

from app.api.datasets.uploads import FileForm, uploaded_table
from app.api.models.registry import load_version
from app.api.models.stored import LoadedVersion
from app.engine.scorecard.scored_file import with_scores
from app.engine.tables.writing import write_csv
from app.errors import Problem
from app.platform.runtime import Runtime

_BATCH_ROWS = 262_144


def score_lead(version: LoadedVersion, lead: Mapping[str, Any]) -> dict[str, Any]:
    score = version.scorer.score(lead)
    score["model"], score["version"] = version.name, version.version
    return score


def score_batch(runtime: Runtime, *, reference: str, leads: list[dict[str, Any]]) -> list[Any]:
    version, scores = load_version(runtime, reference), []
    reader = version.scorer.reader
    for lead in leads:
        try:
            scores.append(score_lead(version, lead))
        except Problem as problem:
            error = {"code": problem.code, "detail": problem.detail, **problem.extensions}
            scores.append({"id": reader.id_of(lead), "error": error})
    return scores


def score_file(runtime: Runtime, *, version: LoadedVersion, form: FileForm) -> Iterator[bytes]:
    """The CSV in pieces. Whatever is wrong with the file as a whole is raised by the first."""
    model = version.scorecard
    with uploaded_table(runtime, form, for_scoring=True) as table:
        frames = (
            with_scores(model, part, version.reference) for part in table.batches(_BATCH_ROWS)
        )
        yield from write_csv(frames, separator=table.separator, decimal=table.decimal)
