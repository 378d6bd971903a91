"""Held-out probabilities as validation figures and a verdict in words."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from app.engine.explaining.number_formats import percent
from app.engine.roles.outcomes import Meaning
from app.engine.stats import measures
from app.engine.stats.design import Design
from app.engine.stats.held_out import HeldOut
from app.engine.stats.likelihood import Regression
from app.engine.stats.links import LINKS
from app.engine.stats.maximum_likelihood import fit_likelihood
from app.engine.stats.newton import NoMaximumError
from app.engine.training.figures import Validation

# Where no word shows that a yes is a win, it is only called a yes.
Called: TypeAlias = Literal[Meaning, "yes"]


class _Wording(NamedTuple):
    people: str
    sought: str
    ranked_first: str
    ended: str
    chances: str


_WORDINGS = {
    "win": _Wording("leads", "that will be won", "scored highest", "were won", "chances"),
    "churn": _Wording("customers", "who will leave", "rated most at risk", "left", "risks"),
    "yes": _Wording("rows", "that will have a yes", "scored highest", "had a yes", "chances"),
}
# The words for an AUC from each of these values up.
_STRENGTHS = (
    (0.85, "very good"),
    (0.75, "good"),
    (0.65, "moderately good"),
    (0.0, "weak, though better than chance,"),
)
# Fair columns hardly ever give such an AUC.
_TOO_GOOD = 0.99
# A mean probability that is off by this share of the rate would change a budget.
_NOTABLE_GAP = 0.1
# Below this calibration slope, a quarter of the log-odds' range is overfitting.
_OVERCONFIDENT_SLOPE = 0.75


def judge_probabilities(
    validation: Validation, held_out: HeldOut, ranked: measures.Ranked, called: Called
) -> None:
    people, sought, ranked_first, ended, chances = _WORDINGS[called]
    weights, calibration = held_out.weights, validation.calibration
    auc = measures.auc(ranked)
    validation.auc, validation.auc_low, validation.auc_high = auc
    validation.log_loss = float(
        np.average(measures.log_losses(held_out.outcomes, held_out.scores), weights=weights)
    )
    validation.brier = float(
        np.average((held_out.outcomes - held_out.scores) ** 2, weights=weights)
    )
    if validation.ranks_by_chance:
        sentences = [
            f"Do not spend on this model. On {people} it had not seen, it was not reliably better "
            f"than chance at picking out those {sought} (AUC {auc.value:.2f}, likely range "
            f"{auc.low:.2f} to {auc.high:.2f}; chance gives 0.50)."
        ]
    else:
        calibration.slope = _calibration_slope(held_out)
        strength = next(words for least, words in _STRENGTHS if auc.value >= least)
        sentences = [
            f"The model is {strength} at picking out the {people} {sought} (AUC {auc.value:.2f}). "
            f"It was tested on {people} it had not seen: of the 10% it {ranked_first}, "
            f"{percent(validation.deciles[0].actual)} {ended}, "
            f"against {percent(calibration.actual)} of all."
        ]
    gap = measures.mean_with_interval(held_out.scores - held_out.outcomes, held_out)
    if gap.low * gap.high > 0 and abs(gap.value) > _NOTABLE_GAP * calibration.actual:
        sentences.append(
            f"The {chances} it gave were too {'high' if gap.value > 0 else 'low'}: they averaged "
            f"{percent(calibration.predicted)}, but {percent(calibration.actual)} {ended}."
        )
    if calibration.slope is not None and calibration.slope < _OVERCONFIDENT_SLOPE:
        sentences.append(f"It exaggerates: its high {chances} are too high, its low ones too low.")
    if auc.value >= _TOO_GOOD:
        sentences.append(
            "A result this good is rare: check that no column was filled in after the outcome."
        )
    validation.verdict = " ".join(sentences)


def _calibration_slope(held_out: HeldOut) -> float | None:
    """The slope of a logit of the outcomes on the predicted log-odds."""
    tiny = np.finfo(float).epsneg
    log_odds = special.logit(held_out.scores.clip(tiny, 1 - tiny))
    design = Design.of(log_odds[:, None])
    try:
        fit = fit_likelihood(
            Regression(design, held_out.outcomes, held_out.weights, LINKS["logit"])
        )
    except NoMaximumError:
        return None
    return float(fit.coefficients[1])
