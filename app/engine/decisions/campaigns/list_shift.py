"""A list is made of waiting leads, and so shows whether a main driver was known on arrival."""

from collections.abc import Collection

import numpy as np

from app.engine.decisions.drift import MAIN_DRIVER
from app.engine.decisions.version import TrainedVersion
from app.engine.features.encodings import NumberEncoding
from app.engine.features.frame import Frame
from app.engine.training.study.waiting import (
    at_rate,
    is_narrowed,
    sign_of_late_filling,
    spread_as_one_outcome,
)
from app.errors import question

# So many leads show how a list is spread.
_COMPARED_ROWS = 50_000


def require_known_on_arrival(version: TrainedVersion, leads: Frame, keep: Collection[str]) -> None:
    model, equation = version.model, version.model.main
    leads = leads.take(np.arange(0, leads.rows, 1 + leads.rows // _COMPARED_ROWS))
    narrowed = {
        name for name, past in model.spreads.items() if is_narrowed(past, leads.columns[name])
    }
    decided = _decided_already(version, leads)
    parts = equation.contributions
    moves = parts.by_column(equation.recipe.encode(leads), leads.rows).mean(axis=1)
    for driver in version.figures.drivers:
        name = driver.column
        if driver.share < MAIN_DRIVER or name in keep:
            continue
        encoding = equation.recipe.encodings[name]
        evidence = sign_of_late_filling(
            model.spreads[name],
            encoding.low if isinstance(encoding, NumberEncoding) else 0.0,
            leads.columns[name],
            raises=bool(moves[parts.columns.index(name)] > 0),
            subgroup=bool(narrowed - {name}),
        )
        if evidence := evidence or decided.get(name):
            raise question(
                "column_shifted",
                f"'{name}' {evidence}, and it makes {driver.share:.0%} of the variation in the "
                "scores. If it is filled in or changed as a sale goes on, the model must be "
                "trained without it. Or is this list really so different?",
                field="keep",
                column=name,
                remedy="Train again with it in `exclude`, or name it in the campaign's `keep`.",
            )


def _decided_already(version: TrainedVersion, leads: Frame) -> dict[str, str]:
    """Where the model rests on another share of wins than its file has, losses may be missing from
    the file. A column must then stand out against the past at that share too.
    """
    model, rate = version.model, version.figures.base_rate
    rates, size = model.study.win_rates, model.study.account_size
    waiting = {name: leads.columns[name] for name in rates}
    found = spread_as_one_outcome(model.spreads, rates, waiting, size)
    if not (found and rate):
        return found
    moved = {name: at_rate(model.spreads[name], each, rate) for name, each in rates.items()}
    spreads, rates = {n: each[0] for n, each in moved.items()}, {n: e[1] for n, e in moved.items()}
    still = spread_as_one_outcome(spreads, rates, waiting, size)
    return {name: evidence for name, evidence in found.items() if name in still}
