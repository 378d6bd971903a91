"""A promise that goes by a control group, held against a known truth."""

import numpy as np
import pytest
from scipy.special import expit, logit
from statsmodels.stats.contingency_tables import StratifiedTable

from app.engine.decisions.campaigns.anyway import pooled_anyway_share, with_level
from app.engine.decisions.campaigns.matching import Matched
from app.engine.decisions.campaigns.maturity import Maturity
from app.engine.decisions.campaigns.results import measure, read_ledger
from app.engine.decisions.campaigns.results_figures import Matching, ResultFigures
from app.engine.money.economics import Economics
from tests.support.markets import campaign, plain_market
from tests.support.training import fit

ECONOMICS = Economics(500, 60)
NO_IDS = Matching(**dict.fromkeys(Matching.model_fields, 0))
# Each lead's chance without a contact, and its chance with one, from that which the model learnt.
TRUTHS = {
    "share": lambda p: (0.5 * p, p),
    "odds": lambda p: (expit(logit(p) - 1), p),
    "learnt without contacts": lambda p: (0.8 * p, np.minimum(1.5 * p, 1)),
    "cooler market": lambda p: (0.2 * p, 0.6 * p),
}


def counts(leads, wins, controls, control_wins, mature=True, notes=()):
    return ResultFigures.model_construct(
        leads=leads,
        conversions=wins,
        control_leads=controls,
        control_conversions=control_wins,
        mature=mature,
        notes=[{"code": code} for code in notes],
    )


def test_pooling_is_mantel_and_haenszels_and_takes_only_sound_results():
    sound = [(900, 300, 100, 18), (300, 45, 300, 21)]
    unsound = [
        counts(500, 100, 500, 1, mature=False),
        counts(500, 100, 500, 1, notes=["unequal_follow_up"]),
        counts(500, 100, 0, 0),
    ]
    pooled = pooled_anyway_share([*(counts(*each) for each in sound), *unsound])
    oracle = StratifiedTable([[[c, m - c], [w, n - w]] for n, w, m, c in sound])
    assert pooled.share == pytest.approx(oracle.riskratio_pooled)
    assert (pooled.campaigns, pooled.control_leads) == (2, 400)
    assert pooled_anyway_share(unsound) is pooled_anyway_share([counts(200, 60, 5, 0)]) is None
    assert pooled_anyway_share([counts(900, 200, 300, 90)]).share == 1


def test_campaigns_that_disagree_leave_the_next_one_in_doubt():
    low, high = counts(5000, 2000, 5000, 400), counts(5000, 2000, 5000, 1600)
    assert (
        pooled_anyway_share([low, low]).error < 0.02 < 0.3 < pooled_anyway_share([low, high]).error
    )


def next_campaign(seed, true_chances):
    """The one after a test of the proposed size: its figures, and what it then adds."""
    (past, new, chances), random = plain_market(seed, rows=2500), np.random.default_rng(seed)
    trained, truth = fit(past), dict(zip(new.ref, chances, strict=True))
    fraction = campaign(trained, new, economics=ECONOMICS)[0].suggested_holdout_fraction
    first, rows = campaign(trained, new, economics=ECONOMICS, holdout_fraction=fraction)
    ledger, chance = (
        read_ledger(rows, first, ECONOMICS, None),
        np.array([*map(truth.get, rows["ref"])]),
    )
    wins = random.random(rows.height) < np.where(ledger.contacted, *true_chances(chance)[::-1])
    results = measure(ledger, Matched(1.0 * wins, NO_IDS, [], ""), Maturity(), of_churn=False)
    measured = with_level(pooled_anyway_share([results]), [(results, 1.0)])
    terms = {"anyway_share": measured.share, "measured_anyway": measured}
    figures, rows = campaign(trained, new, economics=ECONOMICS, **terms)
    alone, contacted = true_chances(np.array([*map(truth.get, rows["ref"])], float))
    return figures, (500 * (random.random(rows.height) < contacted - alone) - 60).sum()


@pytest.mark.parametrize("truth", TRUTHS)
def test_the_next_promise_holds_what_the_contact_adds(truth):
    found = [next_campaign(seed, TRUTHS[truth]) for seed in range(6)]
    held = [each.expected_profit_low <= added <= each.expected_profit_high for each, added in found]
    assert sum(held) >= 5


def test_the_list_earns_nothing_at_its_break_even_share_and_a_short_one_gets_no_proposal():
    past, new, _ = plain_market(0, rows=1500)
    figures, rows = campaign(trained := fit(past), new, economics=ECONOMICS, discount=30)
    wins, share = rows["leadlift_probability"].sum(), figures.break_even_anyway_share
    assert wins * (1 - share) * 500 == pytest.approx(30 * wins + 60 * rows.height)
    assert campaign(trained, new[:60], economics=ECONOMICS)[0].suggested_holdout_fraction is None
