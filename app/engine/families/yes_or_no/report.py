"""The report on a model of probabilities."""

from app.engine.explaining import performance
from app.engine.explaining.number_formats import money, percent
from app.engine.explaining.report import (
    Evidence,
    KeyFigure,
    ModelReport,
    describe_drivers,
    rows_learnt_from,
)
from app.engine.explaining.vocabulary import Vocabulary
from app.engine.families.yes_or_no.verdicts import Called
from app.engine.money.profit import Targeting, targeting
from app.engine.scorecard.scorecard import Scorecard
from app.engine.training.figures import Validation

_BEST_THREE_DECILES = {
    "win": "The 30% of {} with the highest scores hold {} of all wins.",
    "churn": "The 30% of {} most at risk account for {} of all departures.",
    "yes": "The 30% of {} with the highest scores hold {} of all those with a yes.",
}


def probability_report(
    model: Scorecard, words: Vocabulary, evidence: Evidence, called: Called
) -> ModelReport:
    validation, held_out, best = evidence.validation, evidence.held_out, None
    charts = [
        performance.gains(validation, words.judged),
        performance.lift(validation, words.judged),
        performance.calibration(validation, words.axis),
    ]
    if evidence.economics:
        best = targeting(held_out.outcomes, held_out.scores, evidence.economics, held_out.weights)
        charts.insert(0, performance.profit(best))
    return ModelReport(
        words=words,
        headline=_headline(validation, best, words.judged, called),
        verdict=validation.verdict,
        key_figures=_key_figures(evidence, best),
        charts=charts,
        drivers=describe_drivers(model, words, evidence),
        coefficients=evidence.figures.coefficients,
        targeting=best,
        shows_deciles=best is None,
    )


def _headline(validation: Validation, best: Targeting | None, people: str, called: Called) -> str:
    if validation.ranks_by_chance:
        return f"This model does not rank {people} reliably better than chance."
    if best is None:
        gain = percent(validation.deciles[2].cumulative_gain)
        return _BEST_THREE_DECILES[called].format(people, gain)
    if best.threshold is None:
        return "At these costs, no lead is worth contacting."
    if (validation.expected_profit_low or 0) <= 0:
        return "At these costs, targeting is not reliably profitable."
    share = performance.at_cut_off(best).fraction
    whom = (
        "every lead" if share == best.curve[-1].fraction else f"the best {percent(share)} of leads"
    )
    profit = money(validation.expected_profit_per_lead)
    return f"Contact {whom}, and expect a profit of {profit} for each lead on the list."


def _key_figures(evidence: Evidence, best: Targeting | None) -> list[KeyFigure]:
    judged = evidence.validation
    ranking = [
        KeyFigure(
            "Ranking (AUC)", f"{judged.auc:.2f}", f"{judged.auc_low:.2f} to {judged.auc_high:.2f}"
        ),
        KeyFigure(
            "Top tenth's rate",
            percent(judged.deciles[0].actual),
            f"against {percent(judged.calibration.actual)} of all",
        ),
    ]
    if best is None:
        bottom = KeyFigure("Bottom tenth's rate", percent(judged.deciles[-1].actual))
        return [*ranking, bottom, rows_learnt_from(evidence.figures)]
    interval = f"{money(judged.expected_profit_low)} to {money(judged.expected_profit_high)}"
    return [
        *ranking,
        KeyFigure("Expected profit per lead", money(judged.expected_profit_per_lead), interval),
        KeyFigure("If all are contacted", money(best.profit_per_lead_if_all), "profit per lead"),
    ]
