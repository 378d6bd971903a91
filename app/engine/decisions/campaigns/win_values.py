"""What each win brings, taken from a valuation's new customer."""

import numpy as np

from app.engine.decisions.campaigns.figures import GroupWinValue, WinValues
from app.engine.decisions.eligible_rows import EligibleRows
from app.engine.decisions.groups import place_in_groups
from app.engine.decisions.valuation_figures import NewCustomer, ValuationFigures
from app.engine.explaining.number_formats import counted
from app.engine.stats.arrays import Floats
from app.engine.stats.measures import Z95
from app.errors import Problem, note

# A list is chosen where values err upwards, so a group of fewer customers gets the value of all.
_FEWEST_OF_A_GROUP = 30


def win_values(valuation: ValuationFigures, column: str | None, margin: float) -> WinValues:
    """`column` is the one that the valuation's groups go by."""
    overall = valuation.new_customer
    if overall is None or overall.value <= 0:
        raise Problem(
            "no_new_customer_value",
            "The valuation gives a new customer no value above 0. That takes an order log, or a "
            "model of churn with each customer's tenure.",
            fields=["contribution_from"],
        )
    own = [
        (group, new)
        for group in valuation.groups or ()
        if (new := group.new_customer) and new.based_on >= _FEWEST_OF_A_GROUP
    ]
    # Every win on a list may come from one group, so the groups' own doubt counts in full.
    doubts = [_standard_error(new) for _, new in own] or [0.0]
    sizes = [group.customers for group, _ in own] or None
    doubt = max(_standard_error(overall), float(np.average(doubts, weights=sizes)))
    return WinValues(
        value=margin * overall.value,
        value_sd=margin * doubt,
        column=column if own else None,
        groups=[
            GroupWinValue(
                group=group.group,
                at_least=group.at_least,
                below=group.below,
                value=margin * new.value,
            )
            for group, new in own
        ],
    )


def value_of_each_win(values: WinValues, eligible: EligibleRows) -> Floats:
    table, column = eligible.table, values.column
    places = np.full(table.rows, -1)
    if column and table.find(column):
        places = place_in_groups(table, column, values.groups)
    if column and (others := int(np.sum((places < 0) & eligible.used))):
        finding = (
            f"The valuation has no figure by '{column}' for {counted(others, 'lead')}, so their "
            "wins are worth what the average new customer is."
        )
        eligible.notes.append(note("average_win_value", finding, column))
    return np.take([*(group.value for group in values.groups), values.value], places)


def _standard_error(new: NewCustomer) -> float:
    if new.value_low is None or new.value_high is None:
        return 0.0
    return (new.value_high - new.value_low) / (2 * Z95)
