from functools import partial
from typing import Any

import numpy as np

from app.api.datasets.service import open_table
from app.api.models.explaining.schemas import (
    EffectsAnswer,
    Scenario,
    SegmentEffects,
    SpendAnswer,
    SpendPoint,
    SpendRequest,
    WhatIfAnswer,
    WhatIfRequest,
)
from app.api.models.service import load_effects
from app.api.models.stored import LoadedVersion
from app.engine.decisions.what_if import (
    basis_of,
    best_spend,
    mean_value,
    read_lead,
    read_list,
    read_settings,
)
from app.engine.explaining.effects import describe_effects
from app.engine.explaining.typical_lead import against_the_data, describe_typical
from app.engine.scorecard.scorecard import MAIN
from app.errors import Note
from app.platform.runtime import Runtime


def effects(runtime: Runtime, *, version: LoadedVersion, at: dict[str, Any]) -> EffectsAnswer:
    model, notes, stored = version.scorecard, list[Note](), load_effects(runtime, version)
    point = read_settings(model, version.scorer.reader, at, notes)
    described = {
        name: describe_effects(model.words, model.link, model.equations[name], each, point)
        for name, each in stored.items()
    }
    if version.figures.method == "ridge":
        message = "The data chose this model's terms, so the intervals are approximate."
        notes.append(Note(code="approximate_intervals", message=message))
    for effect in stored[MAIN]:
        if caution := against_the_data(model.words, model.link, model.main, effect):
            notes.append(Note(code="against_the_data", message=caution, column=effect.column))
    segments = [
        SegmentEffects(value=segment.label, effects=described[segment.equation])
        for segment in model.segments.values()
    ]
    return EffectsAnswer(
        typical_lead=describe_typical(model.words, model.main, version.figures.drivers),
        effects=described[MAIN],
        segments=segments,
        notes=notes,
    )


def what_if(runtime: Runtime, *, version: LoadedVersion, request: WhatIfRequest) -> WhatIfAnswer:
    model, reader, notes = version.scorecard, version.scorer.reader, list[Note]()
    settings = [read_settings(model, reader, change, notes) for change in request.changes]
    optional = frozenset(name for each in settings for name in each)
    if request.dataset_id is None:
        lead = read_lead(version.scorer, request.lead or {}, optional, notes)
        frame, counts = reader.frame(lead), np.ones(1)
    else:
        table = open_table(runtime, request.dataset_id)
        frame, counts = read_list(model, table, version.request.weight_column, optional, notes)
    leads, is_amount = float(counts.sum()), "amount" in model.outputs
    mean = partial(mean_value, model, frame, counts)

    def scenario(changes: dict[str, Any], value: float) -> Scenario:
        return Scenario(
            changes=changes,
            probability=None if is_amount else value,
            prediction=value if is_amount else None,
            expected_conversions=None if is_amount else value * leads,
            difference=value - baseline,
        )

    baseline = mean({})
    return WhatIfAnswer(
        **dict(basis_of(model, optional)),
        leads=leads,
        baseline=scenario({}, baseline),
        scenarios=list(map(scenario, request.changes, map(mean, settings))),
        notes=notes,
    )


def optimal_spend(*, version: LoadedVersion, request: SpendRequest) -> SpendAnswer:
    best = best_spend(
        version.scorecard, version.scorer, request.lead, request.spend_column, request.contribution
    )

    def point(spend: float, probability: float) -> SpendPoint:
        profit = probability * request.contribution - spend
        return SpendPoint(spend=spend, probability=probability, expected_profit=profit)

    curve = list(map(point, best.spends, best.probabilities))
    basis = basis_of(version.scorecard, [version.scorer.reader.column(request.spend_column)])
    return SpendAnswer(
        **dict(basis), **dict(point(best.spend, best.probability)), curve=curve, notes=best.notes
    )
