"""Whether a model can serve a campaign, as far as that shows without reading a row."""

from app.engine.decisions.buyer_valuation import require_terms_for_a_log
from app.engine.decisions.campaigns.added_wins import arm_terms
from app.engine.decisions.campaigns.retention import offer_periods, require_within_horizon
from app.engine.decisions.campaigns.terms import CampaignTerms
from app.engine.decisions.valuation import require_churn_risk, require_terms_for_a_list
from app.engine.families.equation_model import EquationModel, spelt_out
from app.engine.families.family import Model
from app.engine.roles.outcomes import OPPOSITE, Meaning
from app.engine.training.figures import Figures
from app.errors import Problem, question

# The note of a stored model whose yes may have been read the wrong way round.
MEANING_IN_DOUBT = "meaning_in_doubt"


def require_win_chance(model: Model, name: str) -> None:
    need = ", and whom to contact depends on the chance of a win."
    remedy = (
        "Use a logit or probit of who buys, with no `tenure_column`. If its yes was wrongly taken "
        "for leaving, send `meaning: win`."
    )
    if "uplift" in model.outputs:
        need = ". A campaign picks its leads."
        remedy = "Its report takes `contribution` and `contact_cost`."
    elif "churn_risk" in model.outputs:
        remedy += " To keep customers, send a campaign with `retention`."
    elif model.reads_orders:
        need = ", and not the chance of a win. An offer to its customers starts from a valuation."
        remedy = "Send a campaign with `retention`."
    model.require("win_chance", name, need, remedy=remedy)


def require_an_offer_to_buyers(terms: CampaignTerms, model: Model, name: str) -> None:
    if terms.retention is None:
        return require_win_chance(model, name)
    require_terms_for_a_log(terms.retention.valuation, model.purchases(), name)
    require_within_horizon(terms.retention)
    require_money(bool(model.purchases().amount_column or terms.retention.valuation.order_value))


def require_money(valuation_is_in_money: bool) -> None:
    if not valuation_is_in_money:
        raise Problem(
            "order_value_required",
            "The valuation counts purchases, which cannot be set against a campaign's costs. Make "
            "one that says what a purchase is worth.",
            remedy="That is its `order_value`.",
        )


def require_a_suitable_model(
    terms: CampaignTerms, model: EquationModel, trained: Figures, name: str
) -> None:
    _require_its_meaning(terms.meaning, model, trained, name)
    if terms.retention:
        require_churn_risk(model, name)
        require_terms_for_a_list(terms.retention.valuation, name)
        offer_periods(terms.retention, model)
        return
    if model.treatments:
        if terms.anyway_share is not None:
            finding, remedy = f"'{name}' has measured who would win anyway.", "Omit `anyway_share`."
            raise Problem("wrong_model_kind", finding, remedy=remedy, fields=["anyway_share"])
        arm_terms(model.treatments, terms)
        return
    require_win_chance(model, name)
    for field in ("treatment_costs", "treatment_discounts"):
        if getattr(terms, field):
            detail = f"`{field}` need a model with a `treatment_column`, and '{name}' has none."
            raise Problem("wrong_model_kind", detail)
    if (test := model.study.control_group) and terms.anyway_share is None:
        raise question(
            "randomised_test",
            f"'{name}' learnt from a randomised test: '{test.column}' has the control "
            f"'{test.control}'. This campaign would count the wins that come without a contact "
            "too. Train it again as a test, to count only those that a contact adds. If that test "
            "was of something else, what share of the wins would come anyway?",
            field="anyway_share",
            column=test.column,
            remedy=f"Train with `treatment_column` '{test.column}', or give an `anyway_share`.",
        )


def meaning_is_in_doubt(trained: Figures) -> bool:
    return any(each["code"] == MEANING_IN_DOUBT for each in trained.notes)


def _require_its_meaning(
    stated: Meaning | None, model: EquationModel, trained: Figures, name: str
) -> None:
    if trained.meaning is None or stated == trained.meaning:
        return
    yes = f"'{model.target}' being {spelt_out(model.positive)}"
    taken = "a win" if trained.meaning == "win" else "a departure"
    if stated:
        raise Problem(
            "wrong_meaning",
            f"'{name}' took {yes} for {taken}, so it ranks the wrong way round. Train it again.",
            remedy=f"Send `like` with `meaning: {stated}`.",
            column=model.target,
        )
    if meaning_is_in_doubt(trained):
        raise question(
            "meaning_unknown",
            f"'{name}' took {yes} for {taken}, but its words could say either. Is it something "
            "that you want, such as a win, or a loss such as a customer leaving?",
            field="meaning",
            column=model.target,
            choices=list(OPPOSITE),
        )
