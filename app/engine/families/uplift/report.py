"""The report on an uplift model."""

from itertools import groupby

import numpy as np

from app.engine.explaining.charts import ACCENT, Axis, Chart, Layer, reference
from app.engine.explaining.drivers import ColumnEffects, Contrast
from app.engine.explaining.number_formats import change, money, number
from app.engine.explaining.report import (
    Evidence,
    FamilySection,
    KeyFigure,
    ModelReport,
    rows_learnt_from,
)
from app.engine.explaining.vocabulary import Vocabulary
from app.engine.families.uplift.figures import Group, TreatmentFigures, UpliftFigures
from app.engine.families.uplift.verdicts import best_effect
from app.engine.scorecard.scorecard import Treatments
from app.engine.stats.uplift import HeldOutTest
from app.engine.training.figures import AverageEffect, UpliftValidation

_DECILES = 10


def uplift_report(treatments: Treatments, words: Vocabulary, evidence: Evidence) -> ModelReport:
    figures, uplift = evidence.figures, evidence.validation.uplift
    assert uplift and isinstance(figures, UpliftFigures) and figures.treatments
    wins = treatments.word_for_wins
    control = treatments.control or "blank"
    averages = [_contrast(each.treatment, control, each, words) for each in uplift.effects]
    overview = FamilySection(
        "What each arm adds",
        f"The {wins} added for every 100 {words.judged}, by the arm of {{}}. "
        "A hollow dot could be no effect at all.",
        treatments.column,
        effects=[ColumnEffects(treatments.column, 1.0, averages, 0)],
    )
    return ModelReport(
        words=words,
        headline=_headline(uplift, words.judged),
        verdict=evidence.validation.verdict,
        key_figures=_key_figures(uplift, evidence),
        charts=[
            _uplift_curve(uplift, wins, words.judged),
            _by_decile(HeldOutTest(evidence.held_out, treatments.direction), words),
        ],
        coefficients=figures.coefficients,
        about_equation="The equation is the control's. Each arm's own terms add to its score.",
        sections=[overview, *(_who(arm, wins, words) for arm in figures.treatments)],
    )


def _headline(uplift: UpliftValidation, people: str) -> str:
    best = best_effect(uplift)
    if uplift.gain_low > 0:
        return f"Choosing whom to treat beats treating all {people} alike."
    if uplift.area_low > 0:
        return f"Some {people} gain more from a contact than others, and the model finds them."
    if best.low > 0:
        return "The treatment works, but choosing whom to treat does no better than treating all."
    return "No treatment is shown to work, even when the model chooses who gets it."


def _key_figures(uplift: UpliftValidation, evidence: Evidence) -> list[KeyFigure]:
    best, judged = best_effect(uplift), evidence.validation
    effect, low, high = (change(100 * each) for each in (best.effect, best.low, best.high))
    last = rows_learnt_from(evidence.figures)
    if evidence.economics:
        interval = f"{money(judged.expected_profit_low)} to {money(judged.expected_profit_high)}"
        last = KeyFigure("Added profit per lead", money(judged.expected_profit_per_lead), interval)
    return [
        KeyFigure(
            "Best arm's effect" if uplift.effects[1:] else "Average effect",
            f"{effect} points",
            f"{low} to {high}",
        ),
        KeyFigure(
            "Uplift area",
            change(uplift.area),
            f"{change(uplift.area_low)} to {change(uplift.area_high)}",
        ),
        KeyFigure("An ordinary ranking's area", change(uplift.area_by_chance_of_a_win)),
        last,
    ]


def _uplift_curve(uplift: UpliftValidation, wins: str, people: str) -> Chart:
    shares, added, ordinary = np.array([list(dict(each).values()) for each in uplift.curve]).T
    return Chart(
        "Uplift curve",
        f"Treating the best 30% adds {number(round(np.interp(0.3, shares, added), 1))} {wins} for "
        f"every 1,000 on the list; treating all adds {number(round(added[-1], 1))}.",
        Axis(f"Share of {people} treated, best first", "percent", (0, 1)),
        Axis(f"Added {wins} per 1,000"),
        [
            Layer("line", shares, added, "By uplift"),
            Layer("line", shares, ordinary, "By the chance of the outcome", ACCENT, (4, 1.5)),
            reference([0, 1], [0, added[-1]], "At random"),
        ],
    )


def _by_decile(test: HeldOutTest, words: Vocabulary) -> Chart:
    predicted, measured = test.under_best_arms()
    edges = np.linspace(0, 1, _DECILES + 1)
    expected, found = (
        _DECILES * np.diff(test.curve(predicted, each, edges)) / words.unit
        for each in (predicted, measured)
    )
    return Chart(
        "Predicted and measured uplift",
        "Each tenth's treated leads against its control group.",
        Axis(f"Share of {words.judged}, highest uplift first", "percent", (0, 1)),
        Axis("Points"),
        [
            Layer("bars", edges, found, "Measured"),
            Layer("dots", (edges[1:] + edges[:-1]) / 2, expected, "Predicted", ACCENT),
        ],
    )


def _who(arm: TreatmentFigures, wins: str, words: Vocabulary) -> FamilySection:
    columns = [
        ColumnEffects(column, 1.0, [_contrast(each.values, "", each, words) for each in groups], 0)
        for column, groups in groupby(arm.groups, lambda group: group.column)
    ]
    put_off = any(group.high < 0 for group in arm.groups)
    text = (
        f"The {wins} that {{}} added for every 100 {words.judged} of each group. "
        + ("Those below 0 were put off." if put_off else "None of them was clearly put off.")
        if columns
        else f"No single column clearly tells apart the {words.judged} on whom {{}} works."
    )
    return FamilySection("Who is persuaded by {}", text, arm.treatment, arm.coefficients, columns)


def _contrast(
    value: str, against: str, measured: AverageEffect | Group, words: Vocabulary
) -> Contrast:
    ends = (measured.effect, measured.low, measured.high)
    return Contrast(value, against, *(each / words.unit for each in ends))
