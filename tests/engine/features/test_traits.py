import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.features.traits import FREE_MAIL, has_trait, trait_values
from app.engine.scorecard.lead_scores import LeadScorer
from app.engine.tables.levels import to_levels
from app.engine.tables.values import category_key
from tests.support.training import assert_back_ends_agree, draw, fit, left_out, table_of


def contacts(rows=2500, effect=1.0):
    random = np.random.default_rng(0)
    rank = random.choice(["VP", "Sr. Manager", "Intern", "Analyst"], rows)
    field = random.choice(["Sales", "Marketing", "IT", "Finance"], rows)
    free = random.random(rows) < 0.4
    leads = pd.DataFrame(
        {
            "Job Title": [f"{a}, {b} / team{n}" for n, (a, b) in enumerate(zip(rank, field))],  # noqa: B905
            "Email": [
                f"person{n}@{'Gmail.com' if f else f'firm{n}.example'}" for n, f in enumerate(free)
            ],
            "visits": random.poisson(3, rows),
        }
    )
    telling = 1.2 * (rank == "VP") - 1.5 * (rank == "Intern") + 0.8 * (field == "IT") - 1.0 * free
    return leads.assign(won=draw(random, -1.5 + 0.2 * leads.visits + effect * telling))


@pytest.mark.parametrize("how", ["plain", "tuned"])
def test_a_title_s_words_and_free_mail_score_a_lead_never_seen_before(how):
    leads = contacts()
    trained = fit(leads, fit=how)
    assert trained.figures.features == ["Job Title", "Email", "visits"]
    assert not trained.figures.left_out
    scorer = LeadScorer(trained.model)

    def log_odds(title, email):
        chance = scorer.score({"job_title": title, "email": email, "visits": 3})["probability"]
        return np.log(chance / (1 - chance))

    best = log_odds("Regional VP of IT", "new@unseen.example")
    assert best - log_odds("regional vp of it", " New@YAHOO.co.uk") == pytest.approx(1.0, abs=0.3)
    assert best - log_odds("Summer intern (Sales)", "a@b.example") == pytest.approx(3.5, abs=0.6)
    leads.loc[0, "Job Title"], leads.loc[1, "Email"] = None, "none given"
    assert_back_ends_agree(trained.model, table_of(leads.head(40)))


@pytest.mark.parametrize("request_", [{}, {"features": ["Job Title", "Email", "visits"]}])
def test_no_title_and_no_address_is_stored(request_):
    trained = fit(contacts(), **request_)
    stored = trained.model.model_dump_json() + trained.figures.model_dump_json()
    assert "has 'intern'" in stored
    assert not any(part in stored for part in ("person", "firm1", "team1", "Gmail"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text(" @.,/-VPvpé\nGmailco", max_size=12) | st.just("a@gmail.com")))
def test_a_column_has_the_traits_of_its_cells(cells):
    levels = to_levels(pl.Series([*cells, "VP"], dtype=pl.String))
    for trait in ("vp", FREE_MAIL):
        alone = [has_trait(trait, category_key(cell)) for cell in [*cells, "VP"]]
        np.testing.assert_array_equal(trait_values(trait, levels), np.array(alone, float))


@pytest.mark.parametrize("how", ["plain", "tuned"])
def test_titles_and_addresses_that_do_not_help_are_not_asked_for(how):
    trained = fit(contacts(effect=0), fit=how)
    assert trained.figures.features == ["visits"]
    assert left_out(trained).keys() == {"Job Title", "Email"}
