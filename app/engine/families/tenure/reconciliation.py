"""The fitted model against the life table, on how long the active customers will stay."""

import numpy as np
from scipy import optimize, special

from app.engine.families.tenure.study import LifeTableStudy, against_the_table, listed
from app.engine.scorecard.scorecard import Scorecard
from app.engine.stats.arrays import Floats, sums_by
from app.engine.training.findings import Reconciliation

# So many of the active are followed through the table.
_FOLLOWED = 5000
# They agree within this share, or within so many standard errors of the count of leavers.
_NOTABLE = 0.03
_BY_CHANCE = 1.5
# In log-odds. No correction that is larger could be trusted.
_MOST_CORRECTION = 3.0


def reconcile(study: LifeTableStudy, model: Scorecard) -> tuple[Reconciliation, float]:
    """With the change of log-odds that closes a gap which no changed mix explains."""
    table, counts = study.table, study.table.counts()
    periods, every = table.periods, 1 + len(table.active) // _FOLLOWED
    active, tenures = table.active[::every], np.round(table.tenures[::every])
    frame, weights = table.sample.frame.take(active), table.weights[active]
    risks = np.column_stack(
        [
            model.values(frame.with_columns({periods.tenure.column: np.full(len(active), middle)}))
            for middle in periods.middles
        ]
    )
    by_table = table.time_to_come(tenures, weights, counts.risks)

    def gap(change: float) -> float:
        moved = special.expit(special.logit(risks) + change)
        return float(
            np.log((table.time_to_come(tenures, weights, moved) + 1e-9) / (by_table + 1e-9))
        )

    found, correction = gap(0), 0.0
    tolerance = max(_NOTABLE, _BY_CHANCE / np.sqrt(counts.leavers.sum() + 1))
    agrees, differs = (
        bool(abs(found) <= tolerance),
        f"By the model, {against_the_table(np.exp(found))}",
    )
    if by_table <= weights.sum():
        verdict = "The life table ends where the active customers are, so it cannot test the model."
    elif agrees:
        verdict = "The model agrees with the life table on how long the active customers will stay."
    elif abs(found) <= tolerance + study.allowance and not study.used_anyway:
        why = f"newer ones differ in {listed(study.mixed)}" if study.mixed else "churn has moved"
        verdict = f"{differs}, because {why}."
    else:
        bounds = (-_MOST_CORRECTION, _MOST_CORRECTION)
        correction = float(optimize.minimize_scalar(lambda x: abs(gap(x)), bounds=bounds).x)
        cause = listed(study.used_anyway, "or") if study.used_anyway else "Some column"
        verdict = (
            f"{differs}. {cause} may hold a leaver's last value, so valuations follow the table."
        )
    left_out = (
        study.left_out and f"Left out for holding a leaver's last value: {listed(study.left_out)}."
    )

    bands, at_risk = periods.band_of(tenures), (counts.leavers + counts.survived)[0] > 0
    own = risks[np.arange(len(bands)), bands]
    summed, customers = (sums_by(bands, weights * x, len(at_risk)) for x in (own, 1))
    return Reconciliation(
        reference="life_table",
        agrees=agrees,
        message=" ".join(filter(None, [verdict, left_out or "", study.level.remark])),
        x_title=f"Tenure in {periods.tenure.unit}s",
        y_title=f"Risk of leaving in a {periods.tenure.unit}",
        x=periods.middles[at_risk].tolist(),
        counted=counts.risks[at_risk].tolist(),
        modelled=_means(summed[at_risk], customers[at_risk]),
    ), correction


def _means(sums: Floats, counts: Floats) -> list[float | None]:
    return [total / count if count else None for total, count in zip(sums, counts, strict=True)]
