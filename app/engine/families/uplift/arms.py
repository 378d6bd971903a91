"""Which arm each past lead was in, and whether a lottery put it there."""

import numpy as np

from app.engine.families.equation_model import spelt_out
from app.engine.families.uplift.strata import strata_of
from app.engine.features.frame import Frame, Source, read_column, take
from app.engine.features.terms import columns_of
from app.engine.roles.arms import control_among
from app.engine.roles.coding import AnswerColumn
from app.engine.roles.outcomes import OPPOSITE, Meaning
from app.engine.scorecard.messages import listed
from app.engine.scorecard.scorecard import ARM, Treatments
from app.engine.stats.arrays import sums_by
from app.engine.stats.measures import Z95
from app.engine.tables.filters import Value
from app.engine.training.history import History
from app.engine.training.screening import Screen
from app.engine.training.specification import Specification
from app.engine.training.study.randomness import MOST_ARMS, unbalanced_columns
from app.engine.training.training import Training
from app.errors import Problem, ask_later, question

# With fewer, an arm's rate is not known to within 15 points, and a fold may have none of it.
_FEWEST_IN_AN_ARM = 50
# A column that is left out for one of these may still have decided who was treated.
_MAY_CONFOUND = ("date_column", "redundant")
# Within the values of a finer column, arms have too few leads to differ in anything.
_MOST_STRATA_SUGGESTED = 50
_FILTER = "`where` chooses the rows."


def find_arms(history: History, name: str, control: Value | None, meaning: Meaning) -> Treatments:
    history.require_rows()
    column = AnswerColumn(history.table, name)
    answers = column.answers(history.used)
    found = f"The values of '{name}' are: {column.listing(history.used)}."
    if len(answers) > MOST_ARMS:
        finding = f"{found} A test can have {MOST_ARMS} arms, so keep only the rows of some."
        raise Problem("too_many_arms", finding, remedy=_FILTER, fields=["where"], column=name)
    control = control_among(name, answers) if control is None else control
    untreated = history.used & (control is not None) & (column.places([control]) == 0)
    if not untreated.any():
        raise question(
            "control_unknown",
            f"{found} Which of them got nothing?",
            field="control",
            column=name,
            choices=[*answers, *[""] * bool(column.blank()[history.used].any())],
            remedy='Give it as `control`, or "" for a blank.',
        )
    if not (arms := column.answers(history.used & ~untreated)):
        detail = f"{found} A test needs treated leads beside the control."
        raise Problem("single_arm", detail, column=name)
    return Treatments(
        column=name,
        control=next(iter(column.answers(untreated)), None),
        arms=sorted(arms),
        direction=1 if meaning == "win" else -1,
    )


def read_arms(history: History, treatments: Treatments) -> None:
    name = treatments.column
    arms = np.full(history.table.rows, -1)
    if history.table.find(name):
        arms = AnswerColumn(history.table, name).places([treatments.control, *treatments.arms])
    history.leave_out(arms < 0, "no_arm", f"'{name}' does not put them in an arm of the test")
    history.extras[ARM] = arms.astype(float)


def ask_if_treatments_lower_the_yes(history: History, treatments: Treatments) -> None:
    """Treatments are meant to help. If they all do harm, a yes that was only taken for a win may be
    a loss, and the list would have just those whom a contact drives away.
    """
    guessed = [role for role in history.roles if role.role == "win" and not role.certain]
    used, size = history.used, 1 + len(treatments.arms)
    arms, counts = history.extras[ARM][used].astype(np.intp), history.counts[used]
    leads = sums_by(arms, counts, size).clip(min=1)
    rates = sums_by(arms, counts * history.outcomes[used], size) / leads
    variances = rates * (1 - rates) / leads
    if guessed and (rates[1:] - rates[0] < -Z95 * np.sqrt(variances[1:] + variances[0])).all():
        outcome = guessed[0]
        text = (
            f"Every treatment makes '{outcome.column}' being {spelt_out(outcome.values or [])} "
            "rarer. Is that yes something that you want, or a loss that they prevent?"
        )
        ask_later(
            question(
                "meaning_unknown",
                text,
                field="meaning",
                column=outcome.column,
                choices=list(OPPOSITE),
                suggested="churn",
            )
        )


def require_full_arms(history: History, treatments: Treatments) -> None:
    labels, used = [treatments.control or "(blank)", *treatments.arms], history.used
    sizes = np.bincount(history.extras[ARM][used].astype(int), history.counts[used], len(labels))
    if sizes.min() < _FEWEST_IN_AN_ARM:
        raise Problem(
            "arm_too_small",
            f"The arm '{labels[sizes.argmin()]}' has {sizes.min():,.0f} leads with an outcome, and "
            f"each needs {_FEWEST_IN_AN_ARM}. Leave its rows out, or run a larger test.",
            remedy=_FILTER,
            fields=["where"],
            column=treatments.column,
        )


def require_a_lottery(
    training: Training,
    screen: Screen,
    spec: Specification,
    treatments: Treatments,
    strata: list[str],
) -> None:
    """A column that chose who was treated biases the uplift, whether the model reads it or not."""
    history, choice = training.history, training.choice
    harmless = {each.column for each in choice.left_out if each.reason not in _MAY_CONFOUND}
    harmless |= {spec.target, treatments.column, choice.id_column or "", spec.weight_column or ""}
    harmless |= {history.study.close_column or "", history.study.group_column or ""}
    names = [
        column.name
        for column in history.table.columns
        if column.type != "text" and (column.name not in harmless or column.name in spec.exclude)
    ]
    rows = np.flatnonzero(history.used)
    if training.sample.clustered:
        # A whole account may have been drawn at once, and is then one draw.
        rows = rows[np.unique(training.sample.groups, return_index=True)[1]]
    arms, names = history.extras[ARM].astype(int), [name for name in names if name not in strata]

    def unbalanced_within(columns: list[str]) -> list[str]:
        return unbalanced_columns(history, rows, arms, names, strata_of(history.table, columns))

    unbalanced = unbalanced_within(strata)
    unread = [name for name in unbalanced if name not in columns_of(choice.terms)]
    outcomes = _later_outcomes(history, screen, unread)
    unbalanced = [name for name in unbalanced if name not in outcomes]
    if culprits := [name for name in unbalanced if name not in spec.exclude]:
        named = listed([f"'{name}'" for name in culprits])
        likely = [*strata, culprits[0]]
        explains = history.table.column(culprits[0]).distinct <= _MOST_STRATA_SUGGESTED and not (
            set(unbalanced_within(likely)) & set(culprits)
        )
        raise question(
            "not_randomised",
            f"The arms of '{treatments.column}' differ in {named} by far more than chance allows, "
            "so a difference in their outcomes need not be the treatment's doing. Were the lots "
            "drawn within such groups, at different shares? If instead a column was filled in "
            "after the treatment, leave it out. Otherwise keep only the randomised rows.",
            field="strata",
            other_fields=["exclude"],
            column=culprits[0],
            choices=culprits,
            several=True,
            suggested=likely if explains else None,
            remedy="Answer in `strata`, `exclude` or `where`.",
            columns=culprits,
        )
    for name in unbalanced:
        message = (
            f"The arms differ in the excluded '{name}'. If it was known before the treatment, they "
            "were not randomised, and the uplift is biased."
        )
        training.note("arms_differ", message, name)
    message = (
        f"'{treatments.column}' has the control '{treatments.control or '(blank)'}' and the arms "
        f"{listed(treatments.arms, MOST_ARMS)}. They look randomised: they are alike in "
        f"{len(names) - len(unbalanced) - len(outcomes):,} other columns"
        + (f", within each value of {listed(strata)}." if strata else ".")
    )
    history.find("arms", message, treatments.column)


def _later_outcomes(history: History, screen: Screen, names: list[str]) -> list[str]:
    """Those that give the outcome away, and so differ between arms if a treatment works."""
    rows, columns = np.flatnonzero(history.used), {}
    for name in names:
        column = history.table.column(name)
        assert column.type != "text"
        source = Source(name=name, type=column.type, date_order=column.date_order)
        columns[name] = take(read_column(history.table, source)[0], rows)
    return list(screen.leaks(history.sample(Frame(len(rows), columns)), names))
