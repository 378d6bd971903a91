"""What each report shows. All of these block."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl
import sqlalchemy as sa
from pydantic import ValidationError

from app.api.datasets.tables import Dataset
from app.api.decisions import service as decisions
from app.api.decisions.kind import DecisionKind
from app.api.decisions.registry import KINDS
from app.api.decisions.valuations.schemas import ValuationAnswer
from app.api.economics import EconomicsInput
from app.api.models.references import find_version
from app.api.models.registry import load_version
from app.api.models.service import get_version
from app.api.models.stored import LoadedVersion
from app.api.models.versions import standing_notes
from app.api.record.outturns import outturn_of
from app.api.record.track_records import record_with_id
from app.api.report_links import Reported, read_token
from app.api.reports.decision_pages import Behind, campaign_page, valuation_page
from app.api.reports.forecast_page import forecast_page
from app.api.reports.model_page import model_page
from app.api.reports.pages import Report
from app.api.reports.purchase_pages import buyers_page, purchases_page
from app.api.reports.record_page import record_page
from app.api.reports.schemas import EconomicsQuery
from app.engine.decisions.campaigns.suitability import require_win_chance
from app.engine.money.economics import Economics
from app.errors import Problem
from app.platform.runtime import Runtime
from app.platform.web.problems import invalid_request


def model_report(runtime: Runtime, *, reference: str, query: EconomicsQuery) -> Report:
    version = _load(runtime, reference, query)
    return _model_page(runtime, version, query)


def decision_report(
    runtime: Runtime, kind: DecisionKind[Any, Any], decision_id: str, *, shared: bool = False
) -> Report:
    """A `shared` one is for readers without a key, and names nobody."""
    decision = kind.get(runtime, decision_id)
    answer = kind.as_answer(decision)
    _require_ready(answer)

    def rows() -> pl.LazyFrame | None:
        with suppress(Problem):  # The figures outlive the rows.
            return decisions.stored_rows(runtime, decision)[0]
        return None

    source = _source(runtime, answer.request.dataset_id)
    report = _DECISION_PAGES[kind.name](answer, Behind(source, rows, shared))
    return Report(report.template, report.context | {"outturn": outturn_of(decision)})


def _valuation_page(valuation: ValuationAnswer, behind: Behind) -> Report:
    if valuation.backtest is None:
        return valuation_page(valuation, behind.source)
    return buyers_page(valuation, behind.source, behind.rows(), with_ids=not behind.shared)


_DECISION_PAGES: dict[str, Callable[[Any, Behind], Report]] = {
    "campaign": campaign_page,
    "valuation": _valuation_page,
    "forecast": forecast_page,
}


def linked_report(runtime: Runtime, *, token: str, query: EconomicsQuery) -> Report:
    subject, subject_id = read_token(runtime, token)
    try:
        if subject in KINDS:
            return decision_report(runtime, KINDS[subject], subject_id, shared=True)
        if subject == "record":
            return record_page(record_with_id(runtime, subject_id))
        row = get_version(runtime, subject_id)
        # A deleted model's name and number can be taken again; its id cannot.
        if row and (version := _load(runtime, row.reference, query)).id == subject_id:
            return _model_page(runtime, version, query)
    except Problem as problem:
        if problem.status != 404:
            raise
    raise Problem("report_not_found", f"The {subject} of this report was deleted.", status=404)


def _model_page(runtime: Runtime, version: LoadedVersion, query: EconomicsQuery) -> Report:
    source = _source(runtime, version.request.dataset_id)
    with runtime.database.read() as session:
        notes = standing_notes(find_version(session, version.reference))
    figures = version.figures.model_copy(update={"notes": notes + version.figures.notes})
    version = replace(version, figures=figures)
    if version.model.reads_orders:
        return purchases_page(version, source)
    return model_page(runtime, version, _economics(version, query), source)


def _source(runtime: Runtime, dataset_id: str) -> str:
    with runtime.database.read() as session:
        name = session.scalar(sa.select(Dataset.name).filter_by(id=dataset_id))
    return name or "a data set that has since been deleted"


def _load(runtime: Runtime, reference: str, query: EconomicsQuery) -> LoadedVersion:
    version = load_version(runtime, reference)
    if query.model_dump(exclude_none=True) and not version.model.prices_contacts:
        require_win_chance(version.model, version.name)
    return version


def _economics(version: LoadedVersion, query: EconomicsQuery) -> Economics | None:
    trained = version.request.economics
    stated = {**dict(trained or {}), **query.model_dump(exclude_none=True)}
    if not stated or not version.model.prices_contacts:
        return None
    try:
        return EconomicsInput.model_validate(stated).to_economics()
    except ValidationError as error:
        errors = [{**each, "loc": each["loc"] or ("economics",)} for each in error.errors()]
        raise invalid_request(errors) from None


def _require_ready(answer: Reported) -> None:
    if answer.status != "ready":
        detail = f"The {answer.subject} is {answer.status}, so it has no report."
        raise Problem(f"{answer.subject}_not_ready", detail, status=409)
