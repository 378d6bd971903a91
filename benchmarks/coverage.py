"""How often 95% intervals hold the truth, on synthetic histories with default settings."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from app.engine.money.economics import Economics
from app.engine.scorecard.table_scores import score_table
from app.engine.stats import measures
from app.engine.stats.held_out import HeldOut
from app.errors import Problem
from tests.support import markets
from tests.support.training import draw, fit, table_of
from tests.support.weak_pairs import Market

SIMULATIONS = 200
LEAST_COVERAGE = 0.9
# The truth is worked out on so many further leads.
FUTURE_ROWS = 30_000

# An interval's name, its ends, and the truth.
Check = tuple[str, float, float, float]


def intervals(folder: Path) -> None:
    """Coverage of each kind of 95% interval over 200 simulations; it must be at least 90%."""
    _cover(SCENARIOS)


def intervals_of_tests(folder: Path) -> None:
    """The same for uplift models and their campaigns."""
    _cover([no_effect, one_effect_for_all, two_offers])


def intervals_with_weak_pairs(folder: Path) -> None:
    """The same where a hundred pairs act together. A fit takes longer, so there are fewer."""
    _cover([weak_pairs], SIMULATIONS // 4)


def _cover(
    scenarios: list[Callable[[int], Iterator[Check]]], simulations: int = SIMULATIONS
) -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for scenario in scenarios:
            held = defaultdict(list)
            runs = pool.map(partial(_run, scenario), range(simulations), chunksize=5)
            for seed, checks in enumerate(runs):
                if isinstance(checks, str):
                    print(f"{scenario.__name__:20} seed {seed} was refused: {checks}", flush=True)
                    continue
                for name, low, high, truth in checks:
                    held[name].append(low <= truth <= high)
            for name, each in held.items():
                verdict = "" if np.mean(each) >= LEAST_COVERAGE else "  MISSED"
                share = f"{np.mean(each):6.1%} of {len(each)}"
                print(f"{scenario.__name__:20} {name:28} {share}{verdict}", flush=True)


def _run(scenario: Callable[[int], Iterator[Check]], seed: int) -> list[Check] | str:
    """The checks, or why the service refused."""
    try:
        return list(scenario(seed))
    except Problem as refusal:
        return refusal.detail


def small_file(seed: int) -> Iterator[Check]:
    return _independent_leads(seed, rows=500)


def larger_file(seed: int) -> Iterator[Check]:
    return _independent_leads(seed, rows=2500)


def _independent_leads(seed: int, rows: int) -> Iterator[Check]:
    """Ten regions differ a little, which is where shrinkage pulls hardest."""
    random, effects = np.random.default_rng(seed), np.append(np.zeros(9), 0.5)

    def leads(count: int, prefix: str) -> tuple[Any, Any]:
        frame, odds = markets.enquiries(random, count, prefix)
        region = random.integers(0, len(effects), count)
        noise = {f"noise {number}": random.normal(size=count).round(2) for number in range(3)}
        return frame.assign(region=[f"r{each}" for each in region], **noise), odds + effects[region]

    (past, odds), (new, new_odds) = leads(rows, "P"), leads(FUTURE_ROWS, "N")
    trained = fit(past.assign(won=draw(random, odds)), fit="tuned")
    yield _auc(trained, new, expit(new_odds))
    yield _profit(trained, new[:2000], expit(new_odds[:2000]), random)
    by_level = {"channel": markets.CHANNELS, "region": {f"r{n}": x for n, x in enumerate(effects)}}
    for effect in trained.effects["main"]:
        if truths := by_level.get(effect.column):
            rest = odds - past[effect.column].map(truths).to_numpy()
            gain = expit(rest + truths[effect.level]) - expit(rest + truths[effect.reference])
            if gain.any():
                yield f"effect of a {effect.column}", effect.ci_low, effect.ci_high, gain.mean()
        elif effect.column == "interest":
            swing, rest = effect.swing, odds - 0.8 * past.interest.to_numpy()
            gain = expit(rest + 0.8 * swing.high) - expit(rest + 0.8 * swing.low)
            yield "swing of a number", swing.ci_low, swing.ci_high, gain.mean()
        elif effect.column in ("noise 0", "noise 1", "noise 2"):
            yield "a useless number that was kept", effect.ci_low, effect.ci_high, 0.0


def weak_pairs(seed: int) -> Iterator[Check]:
    market = Market(seed)
    past, new = market.leads(4000), market.leads(FUTURE_ROWS // 3)
    trained = fit(past.assign(won=draw(market.random, market.log_odds(past))), fit="tuned")
    chances = expit(market.log_odds(new))
    yield _auc(trained, new, chances)
    listed = new[:2000].assign(ref=[f"N{number}" for number in range(2000)])
    yield _profit(trained, listed, chances[:2000], market.random)
    for effect in trained.effects["main"]:
        if effect.column in ("c1", "c4"):
            changed, base = (
                expit(market.log_odds(past.assign(**{effect.column: level}))).mean()
                for level in (effect.level, effect.reference)
            )
            yield "effect of a level", effect.ci_low, effect.ci_high, changed - base


def accounts(seed: int) -> Iterator[Check]:
    random = np.random.default_rng(seed)
    past, of, odds = markets.account_leads(random, 300, "P")
    trained = fit(past.assign(won=draw(random, odds[of])), fit="tuned")
    new, of, odds = markets.account_leads(random, FUTURE_ROWS // 6, "N")
    yield _auc(trained, new, expit(odds[of]))
    yield _profit(trained, new[:2000], expit(odds[of][:2000]), random)
    # No trade differs from another. A model that drops the column claims just that.
    effect = next((each for each in trained.effects["main"] if each.column == "trade"), None)
    yield "effect of a trade", *((effect.ci_low, effect.ci_high) if effect else (0, 0)), 0.0
    if effect:
        yield "the same, where it was kept", effect.ci_low, effect.ci_high, 0.0


def slow_and_cooling(seed: int) -> Iterator[Check]:
    past, new, chances = markets.slow_market(seed, mean_wait=120, cooling=0.8 * (seed % 2))
    trained = fit(past, fit="tuned")
    yield _auc(trained, new, chances)
    yield _profit(trained, new, chances, np.random.default_rng(seed + SIMULATIONS))


def recent_leavers(seed: int) -> Iterator[Check]:
    def risk(months: Any, annual: Any) -> Any:
        return expit(-3.6 - 0.5 * annual + np.exp(-months / 10))

    customers, truth = markets.subscribers(seed, rows=2500, risk=risk, within=24)
    customers = customers.drop(columns=["since", "until"])
    trained = fit(customers, "churned", fit="tuned", tenure_column="months", leavers_within=24)
    figures, _ = markets.valuation(trained, customers)
    yield "mean CLV", figures.mean_clv_low, figures.mean_clv_high, truth.mean()


def no_effect(seed: int) -> Iterator[Check]:
    return _randomised_test(seed, "does nothing", contact_cost=1)


def one_effect_for_all(seed: int) -> Iterator[Check]:
    return _randomised_test(seed, "helps all alike", contact_cost=40)


def two_offers(seed: int) -> Iterator[Check]:
    return _randomised_test(seed, "each suits some", contact_cost=40)


def _randomised_test(seed: int, offers: str, contact_cost: float) -> Iterator[Check]:
    past, new, chances = markets.randomised_test(seed, offers, rows=3000)
    trained = fit(past, fit="tuned", treatment_column="offer", control="none")
    uplift, truths = trained.figures.validation.uplift, chances.sub(chances["none"], axis=0)
    for each in uplift.effects:
        yield "an arm's effect", each.low, each.high, truths[each.treatment].mean()
    scores = score_table(trained.model, table_of(new), reasons=False)
    truth = truths.to_numpy()[np.arange(len(new)), truths.columns.get_indexer(scores.treatments)]
    percentiles = (rankdata(scores.uplifts) - 0.5) / len(new)
    yield "area", uplift.area_low, uplift.area_high, 1000 * np.mean(truth * (percentiles - 0.5))
    economics = Economics(contribution=500, contact_cost=contact_cost)
    for name, capacity in (("a campaign's profit", None), ("that of the best tenth", 300)):
        figures, rows = markets.campaign(trained, new, economics=economics, capacity=capacity)
        if figures.targeted:
            earned = 500 * markets.true_uplifts(rows, new, chances).sum() - figures.contact_spend
            yield name, figures.expected_profit_low, figures.expected_profit_high, earned


def _auc(trained: Any, leads: Any, chances: Any) -> Check:
    """Against the AUC that the stored model has on future leads."""
    scores = score_table(trained.model, table_of(leads), reasons=False).values
    truth = measures.auc(measures.rank(HeldOut.unweighted(chances, scores))).value
    return "AUC", trained.figures.validation.auc_low, trained.figures.validation.auc_high, truth


def _profit(trained: Any, leads: Any, chances: Any, random: np.random.Generator) -> Check:
    figures, rows = markets.campaign(trained, leads)
    contacted = leads.ref.isin(rows["ref"].to_list()).to_numpy()
    wins = (random.random(len(chances)) < chances)[contacted].sum()
    earned = markets.ECONOMICS.profit(wins, contacted.sum())
    return "a campaign's profit", figures.expected_profit_low, figures.expected_profit_high, earned


SCENARIOS = [small_file, larger_file, accounts, slow_and_cooling, recent_leavers]
