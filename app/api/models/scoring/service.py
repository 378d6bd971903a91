from collections.abc import Iterator, Mapping
from typing import Any

from app.api.datasets.uploads import FileForm, uploaded_table
from app.api.models.registry import load_version
from app.api.models.scoring.schemas import RawRequest
from app.api.models.scoring.score_log import score_log
from app.api.models.scoring.stored_rows import scored_file
from app.api.models.stored import LoadedVersion
from app.engine.decisions.forecasts.deal_records import (
    bring_to_cut_offs,
    bring_to_day,
    cut_off_column,
)
from app.engine.features.combining.one_lead import RawLead, combine_lead
from app.engine.tables.options import ReadAs
from app.errors import Problem
from app.platform.db import utc_now
from app.platform.runtime import Runtime


def issue_score(
    runtime: Runtime, version: LoadedVersion, lead: Mapping[str, Any]
) -> dict[str, Any]:
    score = score_lead(version, lead)
    score_log(runtime).add_lead(version, lead, score)
    return score


def score_lead(version: LoadedVersion, lead: Mapping[str, Any]) -> dict[str, Any]:
    """A trial, which is not logged."""
    score = _by_the_equation(version, lead)
    bring_to_cut_offs(version.scorecard, [(lead, score)])
    return score


def _by_the_equation(version: LoadedVersion, lead: Mapping[str, Any]) -> dict[str, Any]:
    score = version.scorer.score(lead)
    score["model"], score["version"] = version.name, version.version
    return score


def score_raw(runtime: Runtime, version: LoadedVersion, request: RawRequest) -> dict[str, Any]:
    never_blank = [each.name for each in version.scorecard.fields if not each.had_blanks]
    read_as = ReadAs(format="json", decimal=request.decimal, date_order=request.date_order)
    raw = RawLead(request.lead, request.events, request.changes, request.as_of, read_as)
    combined = combine_lead(version.lineage.recipe, raw, never_blank)
    model, fields, day = version.scorecard, combined.fields, combined.as_of
    if day and (column := cut_off_column(model)):
        fields[column] = day.isoformat()
    score = score_lead(version, fields)
    on_arrival = score[model.value_name]
    if day is None and "probability" in score and (model.study.pipeline or model.study.sales_cycle):
        day = request.as_of or utc_now().date()
        bring_to_day(model, (fields, score), day, read_as)
    has_aged = score[model.value_name] != on_arrival
    score_log(runtime).add_lead(version, request.lead, score, allows_for_age=has_aged)
    score["notes"] += combined.notes
    return score | {"as_of": day}


def score_batch(runtime: Runtime, *, reference: str, leads: list[dict[str, Any]]) -> list[Any]:
    version, scores = load_version(runtime, reference), []
    reader = version.scorer.reader
    for lead in leads:
        try:
            scores.append(_by_the_equation(version, lead))
        except Problem as problem:
            error = {"code": problem.code, "detail": problem.detail, **problem.extensions}
            scores.append({"id": reader.id_of(lead), "error": error})
    scored = [each for each in zip(leads, scores, strict=True) if "error" not in each[1]]
    bring_to_cut_offs(version.scorecard, scored)
    score_log(runtime).add_batch(version, scored)
    return scores


def score_file(runtime: Runtime, *, version: LoadedVersion, form: FileForm) -> Iterator[bytes]:
    """The CSV in pieces. Whatever is wrong with the file as a whole is raised by the first."""
    with uploaded_table(runtime, form, for_scoring=True) as table:
        yield from scored_file(runtime, version, table)
