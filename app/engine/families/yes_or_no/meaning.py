"""Whether a model's yes is a win or a departure."""

from app.engine.families.equation_model import spelt_out
from app.engine.families.yes_or_no.options import YesOrNoOptions
from app.engine.roles.coding import Coding
from app.engine.roles.outcomes import OPPOSITE, Direction, Meaning, find_direction
from app.engine.roles.role import Role
from app.engine.training.history import History
from app.errors import ask_later, question


def settle_meaning(
    history: History, options: YesOrNoOptions, coding: Coding, usual: Meaning = "win"
) -> Meaning:
    """Only words that are known whole can overturn the `usual` meaning. Other signs are asked."""
    target, yes = options.target, f"'{options.target}' being {spelt_out(coding.positive)}"
    said, evidence = _direction(history, options, coding)
    if said.in_doubt or (not said.certain and said.meaning == OPPOSITE[usual]):
        ask_later(
            question(
                "meaning_unknown",
                f"Is {yes} something that you want, such as a win, or a loss such as a customer "
                "leaving? Its words could say either.",
                field="meaning",
                column=target,
                choices=list(OPPOSITE),
            )
        )
    meaning = said.meaning or usual
    history.is_of_sales = meaning == "win"
    what = "a win" if meaning == "win" else "a departure"
    if said.certain:
        history.find("meaning", f"{yes} is {what}.", target)
    else:
        evidence = "Nothing in the file settles it."
        remedy = f"If it is not, send `meaning: {OPPOSITE[meaning]}`."
        history.find("meaning", f"{yes} is taken as {what}. {evidence}", target, remedy=remedy)
    outcome = Role(
        role=meaning,
        column=target,
        values=coding.positive,
        evidence=evidence,
        certain=said.certain,
        field="meaning",
    )
    history.roles.insert(0, outcome)
    return meaning


def _direction(history: History, options: YesOrNoOptions, coding: Coding) -> tuple[Direction, str]:
    if options.meaning:
        return Direction(options.meaning, certain=True), "The settings say so."
    said = find_direction(options.target, *coding)
    made = history.table.origin and history.table.origin.outcome
    if made and made.column == options.target and made.is_absence and not said.certain:
        return Direction("churn", certain=True), "It was made to say that nothing more happened."
    return said, "Its name or its values say so."
