"""What a campaign earned, from its stored rows and its leads' outcomes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from app.engine.decisions.campaigns.figures import CampaignFigures
from app.engine.decisions.campaigns.matching import Matched
from app.engine.decisions.campaigns.maturity import Maturity
from app.engine.decisions.campaigns.results_figures import (
    Band,
    Comparison,
    MeasuredEffect,
    ResultFigures,
)
from app.engine.decisions.campaigns.terms import Offer
from app.engine.explaining.number_formats import counted, money, percent
from app.engine.money.economics import Economics
from app.engine.stats.arrays import Floats, Mask
from app.engine.stats.measures import Z95, Interval
from app.errors import Note, Problem

# A band's share of wins says little with fewer leads, and more bands are more than one reads.
_LEADS_PER_BAND = 50
_MOST_BANDS = 10
# Two groups were followed up unequally if their shares of known outcomes are so many errors apart.
_UNEQUAL_FOLLOW_UP = 3.0


@dataclass(frozen=True)
class Ledger:
    """What was promised for each chosen lead. Among customers, a win is one who stays.

    A win brings its `stakes`. A contact costs its `costs`, and `offer_costs` more if it wins.
    `credited` is the share of contacted leads' wins that the promise counted, if it assumed one.
    In a win-back, a win is a purchase, and the `scores` are the chances of having gone.
    """

    contacted: Mask
    scores: Floats
    chances: Floats
    profits: Floats
    stakes: Floats
    costs: Floats
    offer_costs: Floats
    credited: float | None = None
    wins_back: bool = False

    def take(self, rows: Mask) -> "Ledger":
        arrays = ("contacted", "scores", "chances", "profits", "stakes", "costs", "offer_costs")
        taken: dict[str, Any] = {name: getattr(self, name)[rows] for name in arrays}
        return replace(self, **taken)


def read_ledger(
    rows: pl.DataFrame,
    campaign: CampaignFigures,
    deal: Economics | Offer,
    anyway_share: float | None,
    discount: float = 0.0,
) -> Ledger:
    """From the rows of the chosen leads, as they were stored."""

    def numbers(name: str) -> Floats:
        return rows[f"leadlift_{name}"].to_numpy()

    contacted, profits = rows["leadlift_rank"].is_not_null().to_numpy(), numbers("expected_profit")
    costs = np.full(rows.height, deal.contact_cost)
    offers = np.full(rows.height, deal.offer_cost if isinstance(deal, Offer) else discount)
    if isinstance(deal, Offer):
        risks, values = numbers("churn_probability"), numbers("value_if_saved")
        if campaign.retention and campaign.retention.wins_back:
            buying = numbers("purchase_probability") + deal.save_rate * risks
            return Ledger(contacted, risks, buying, profits, values, costs, offers, wins_back=True)
        staying = 1 - risks * (1 - deal.save_rate)
        return Ledger(contacted, risks, staying, profits, values, costs, offers)
    scores = chances = numbers("probability")
    credited = None
    if campaign.treatments and campaign.outcome:
        arms = {arm.treatment: place for place, arm in enumerate(campaign.treatments)}
        given = rows["leadlift_treatment"].replace_strict(arms, return_dtype=pl.Int64).to_numpy()
        costs, offers = np.array([(arm.cost, arm.discount) for arm in campaign.treatments])[given].T
        untreated = chances if campaign.outcome.meaning == "win" else 1 - chances
        scores = wins = numbers("uplift")
        chances = untreated + wins
    else:
        credited = 1 - (campaign.anyway_share or anyway_share or 0)
        wins = credited * chances
    # A lead's own contribution is known only through the profit that it was promised.
    stakes = np.full(rows.height, deal.stake_of(deal.contribution))
    np.divide(profits + costs + offers * chances, wins, out=stakes, where=wins != 0)
    return Ledger(contacted, scores, chances, profits, stakes, costs, offers, credited)


def measure(
    ledger: Ledger, matched: Matched, maturity: Maturity, *, of_churn: bool
) -> ResultFigures:
    known = ~np.isnan(matched.wins)
    if not (known & ledger.contacted).any():
        finding, remedy = (
            "No contacted lead has an outcome in this data set.",
            "Check `positive` and `negative`.",
        )
        raise Problem("no_outcomes", finding, remedy=remedy, fields=["positive", "negative"])
    notes = _follow_up_notes(ledger.contacted, known)
    ledger, wins = ledger.take(known), matched.wins[known]
    whole, bands, effect = _compare(ledger, wins), _bands(ledger, wins), None
    if not ledger.contacted.all():
        effect = _effect(ledger, wins, maturity, of_churn=of_churn)
    people = "customers" if ledger.wins_back or of_churn else "leads"
    won = "bought" if ledger.wins_back else "stayed" if of_churn else "were won"
    if maturity.is_reached:
        verdict = _verdict(whole, effect, people, won)
        if effect and ledger.credited is not None:
            verdict += f" {_two_profits(whole, ledger.credited)}"
    else:
        for each in (whole, *bands):
            each.earned_profit = None
        verdict = (
            f"It is too early to say whether the campaign paid: {counted(maturity.days, 'day')} "
            f"have passed since the contact. So far {whole.conversions:,} of the {whole.leads:,} "
            f"{people} contacted {won}, against {whole.promised_conversions:,.1f} expected in the "
            f"end. Read the outcomes again on {maturity.ripe_on}, or give the day of the contact "
            "if it was earlier."
        )
    return ResultFigures(
        **dict(whole),
        verdict=f"{verdict} {matched.reading}",
        mature=maturity.is_reached,
        mature_on=maturity.ripe_on,
        effect=effect,
        bands=bands,
        ids=matched.ids,
        roles=matched.roles,
        notes=notes,
    )


def _compare(ledger: Ledger, wins: Floats) -> Comparison:
    contacted, earned = ledger.contacted, None
    if ledger.credited is not None:
        per_win = ledger.credited * ledger.stakes - ledger.offer_costs
        earned = (per_win * wins - ledger.costs)[contacted].sum()
    elif contacted.any() and not contacted.all():
        earned = _added_profit(ledger, wins).value
    return Comparison(
        leads=int(contacted.sum()),
        promised_conversions=ledger.chances[contacted].sum(),
        conversions=int(wins[contacted].sum()),
        promised_profit=ledger.profits[contacted].sum(),
        earned_profit=earned,
        control_leads=int((~contacted).sum()),
        control_conversions=int(wins[~contacted].sum()),
    )


def _bands(ledger: Ledger, wins: Floats) -> list[Band]:
    """Equal scores share a band."""
    count = int(np.clip(ledger.contacted.sum() // _LEADS_PER_BAND, 1, _MOST_BANDS))
    tops = np.quantile(ledger.scores, np.arange(1, count) / count, method="inverted_cdf")
    numbers = np.searchsorted(tops, ledger.scores)
    return [
        Band(
            **dict(_compare(ledger.take(rows), wins[rows])),
            score_from=ledger.scores[rows].min(),
            score_to=ledger.scores[rows].max(),
        )
        for rows in (numbers == number for number in np.unique(numbers)[::-1])
    ]


def _difference(contacted: Mask, wins: Floats, stakes: Floats) -> Interval:
    """The contacted leads' mean of `stakes·wins`, less the control group's.

    For the interval each group gains one win and one loss (Agresti and Caffo), so that a small
    group with a single outcome does not look certain.
    """
    groups = [(stakes * wins)[rows] for rows in (contacted, ~contacted)]
    padded = [np.append(group, [0.0, stakes.mean()]) for group in groups]
    centre = float(padded[0].mean() - padded[1].mean())
    half_width = Z95 * float(np.sqrt(sum(group.var() / len(group) for group in padded)))
    value = float(groups[0].mean() - groups[1].mean())
    return Interval(value, min(centre - half_width, value), max(centre + half_width, value))


def _added_profit(ledger: Ledger, wins: Floats) -> Interval:
    contacted = ledger.contacted
    spend = float((ledger.costs + ledger.offer_costs * wins)[contacted].sum())
    added = _difference(contacted, wins, ledger.stakes)
    return Interval(*(int(contacted.sum()) * each - spend for each in added))


def _allowing_for_late_wins(
    profit: Interval, ledger: Ledger, wins: Floats, share: float
) -> Interval:
    """The last wins may all fall in one group, as they do if a contact only hastens a sale."""
    contacted, to_come = ledger.contacted, ledger.stakes * wins * (1 / share - 1)
    treated, untreated = (
        contacted.sum() * to_come[rows].mean() for rows in (contacted, ~contacted)
    )
    return Interval(profit.value, profit.low - untreated, profit.high + treated)


def _effect(ledger: Ledger, wins: Floats, maturity: Maturity, *, of_churn: bool) -> MeasuredEffect:
    contacted, effect = ledger.contacted, _difference(ledger.contacted, wins, np.ones(len(wins)))
    treated, untreated = wins[contacted].mean(), wins[~contacted].mean()
    at_risk = ledger.scores.mean() if ledger.wins_back else (1 - untreated) * of_churn
    profit, final = None, maturity.is_reached
    if final:
        profit = _allowing_for_late_wins(_added_profit(ledger, wins), ledger, wins, maturity.share)
    return MeasuredEffect(
        effect=effect.value,
        low=max(effect.low, -1.0),
        high=min(effect.high, 1.0),
        added_conversions=effect.value * contacted.sum(),
        added_profit=profit and profit.value,
        added_profit_low=profit and profit.low,
        added_profit_high=profit and profit.high,
        anyway_share=untreated / treated if final and treated and not of_churn else None,
        save_rate=effect.value / at_risk if final and at_risk else None,
    )


def _verdict(whole: Comparison, effect: MeasuredEffect | None, people: str, won: str) -> str:
    count = (
        f"Of the {whole.leads:,} {people} contacted, {whole.conversions:,} {won}, against "
        f"{whole.promised_conversions:,.1f} expected."
    )
    promised = f"{money(whole.promised_profit)} promised"
    if effect is None:
        if whole.earned_profit is not None:
            count += f" That is a profit of {money(whole.earned_profit)}, against {promised}."
        return f"{count} With no control group, nothing shows what the contact itself added."
    assert effect.added_profit_low is not None and effect.added_profit_high is not None
    if effect.added_profit_low > 0:
        conclusion = "The campaign paid."
    elif effect.added_profit_high < 0:
        conclusion = "The campaign lost money."
    else:
        conclusion = "The results do not settle whether the campaign paid."
    return (
        f"{conclusion} {count} That is {percent(whole.conversions / whole.leads)} of them. In the "
        f"control group it was {percent(whole.control_conversions / whole.control_leads)}, so the "
        f"contact added {100 * effect.effect:.1f} percentage points (likely range "
        f"{100 * effect.low:.1f} to {100 * effect.high:.1f}). After costs, it added a profit of "
        f"{money(effect.added_profit)} (likely range {money(effect.added_profit_low)} to "
        f"{money(effect.added_profit_high)}), against {promised}."
    )


def _two_profits(whole: Comparison, credited: float) -> str:
    """Why a campaign can have earned what it promised, and still have lost money."""
    anyway = min(whole.leads * whole.control_conversions / whole.control_leads, whole.conversions)
    wins = "every win" if credited == 1 else f"{credited:.0%} of the wins"
    return (
        f"The promise credited {wins} to the contact. Counted that way, the list earned "
        f"{money(whole.earned_profit)}. The added profit goes by the control group, which "
        f"shows that about {anyway:,.0f} of the wins would have come anyway."
    )


def _follow_up_notes(contacted: Mask, known: Mask) -> list[Note]:
    notes = []
    if not known.all():
        message = (
            f"{(~known).sum():,} of the campaign's {len(known):,} leads have no outcome, and count "
            "in no figure. If losses are less often recorded than wins, the results look too good."
        )
        notes.append(Note(code="outcomes_unknown", message=message))
    if contacted.all():
        return notes
    shares, overall = (known[contacted].mean(), known[~contacted].mean()), known.mean()
    error = np.sqrt(overall * (1 - overall) * (1 / contacted.sum() + 1 / (~contacted).sum()))
    if not shares[1] or abs(shares[0] - shares[1]) > _UNEQUAL_FOLLOW_UP * error:
        message = (
            f"{shares[0]:.0%} of the contacted leads have an outcome, and {shares[1]:.0%} of the "
            "control group. They are comparable only if both are followed up alike."
        )
        notes.append(Note(code="unequal_follow_up", message=message))
    return notes
