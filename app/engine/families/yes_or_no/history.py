"""Which past leads said yes, which said no, and which are still open."""

import numpy as np

from app.engine.families.equation_model import spelt_out
from app.engine.families.yes_or_no.options import YesOrNoOptions
from app.engine.training.coding import Coding, OutcomeColumn
from app.engine.training.figures import Meaning
from app.engine.training.history import History
from app.engine.training.study.meaning import find_meaning


def read_yes_or_no(
    history: History, options: YesOrNoOptions, known: Coding | None = None
) -> Coding:
    """Fills in the outcomes. Without a trained model's `known` coding, it is worked out."""
    history.population_rate = options.population_rate
    if not history.used.any():
        return known or Coding([], [])
    column = OutcomeColumn(history.table, options.target)
    coding = known or column.coding(history.used, options.positive, options.negative)
    history.outcomes = column.values(coding)
    undecided = history.open_leads = np.isnan(history.outcomes) & history.used
    history.leave_out(undecided & column.blank(), "blank_outcome", f"'{column.name}' is blank")
    why = f"they are still open, with {column.listing(undecided)} in '{column.name}'"
    history.leave_out(undecided, "open", why)
    return coding


def settle_meaning(
    history: History, options: YesOrNoOptions, coding: Coding, usual: Meaning = "win"
) -> Meaning:
    said = options.meaning or find_meaning(options.target, *coding)
    made = history.table.origin and history.table.origin.outcome
    if not said and made and made.column == options.target and made.is_absence:
        said = "churn"
    meaning = said or usual
    history.is_of_sales = meaning == "win"
    what, other = ("a win", "churn") if meaning == "win" else ("a departure", "win")
    message = f"'{options.target}' being {spelt_out(coding.positive)} is {what}."
    if not said:
        message += f" Nothing in the file says so: if it is not, send `meaning: {other}`."
    history.find("meaning", message, options.target)
    return meaning
