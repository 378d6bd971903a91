"""The report on one version of a model. What it says is the model's own affair."""

from app.api.models.service import load_effects, load_held_out, with_its_past
from app.api.models.stored import LoadedVersion
from app.api.record.track_records import as_answer, has_a_track_record, stored_record
from app.api.reports.pages import Report
from app.engine.explaining.drivers import Scale
from app.engine.explaining.report import Evidence
from app.engine.money.economics import Economics
from app.engine.training.judging import judge
from app.platform.runtime import Runtime


def model_page(
    runtime: Runtime, version: LoadedVersion, economics: Economics | None, source: str
) -> Report:
    figures, stored = version.figures, stored_record(runtime, version.name)
    shown = {
        "version": version,
        "figures": figures,
        "record": as_answer(stored) if stored else None,
        "keeps_a_record": has_a_track_record(version),
    }
    if version.is_unvalidated and economics is None:
        return Report.of("imported", **shown, report=None)
    held_out = load_held_out(runtime, version)
    validation = figures.validation
    assert validation is not None
    if economics != version.request.stated_economics():
        validation = judge(held_out, version.scorecard.outcome_type, validation.method, economics)
    effects, history = load_effects(runtime, version), with_its_past(runtime, version).past
    evidence = Evidence(figures, validation, held_out, effects, economics, history)
    return Report.of(
        "imported" if figures.rows_used is None else "model",
        **shown,
        source=source,
        validation=validation,
        economics=economics,
        report=version.model.report(evidence),
        scale_of=Scale.spanning,
    )
