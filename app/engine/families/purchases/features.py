"""The columns that a request names as attributes, read from each customer's first order."""

from collections.abc import Sequence

import numpy as np

from app.engine.families.purchases.order_log import OrderLog
from app.engine.money.purchase_attributes import Attribute, Bins, Categories, is_named, steps_of
from app.engine.stats.arrays import Floats
from app.engine.tables.values import category_key
from app.errors import Note, Problem, note

# Each adds three coefficients for every class, and a log seldom supports more.
_MOST_FEATURES, _MOST_LEVELS, _CLASSES_OF_A_NUMBER = 8, 12, 5
# A rarer value says next to nothing, and could name a person.
_FEWEST_CUSTOMERS = 20
_BLANK = "(blank)"


def find_features(log: OrderLog, names: Sequence[str]) -> tuple[list[Attribute], list[Note]]:
    """With a note for each that cannot be used."""
    firsts, found, notes = log.orders.table.take(log.first_rows), list[Attribute](), list[Note]()
    columns = {(column := firsts.column(name, "`features`")).name: column for name in names}
    if len(columns) > _MOST_FEATURES:
        finding = f"An order log takes at most {_MOST_FEATURES} attributes of a customer."
        raise Problem(
            "too_many_features", finding, remedy="Name fewer in `features`.", fields=["features"]
        )
    for name, column in columns.items():
        usable: Sequence[Attribute] = []
        if column.type == "number" and column.distinct > _MOST_LEVELS:
            usable = steps_of(name, len(found), firsts.numbers(name).values, _CLASSES_OF_A_NUMBER)
        elif column.type != "date":
            levels = firsts.levels(name)
            labels, shares = [_BLANK, *levels.labels], np.bincount(levels.codes + 1) / firsts.rows
            common = np.argsort(-shares, kind="stable")[:_MOST_LEVELS]
            common = common[shares[common] * firsts.rows >= _FEWEST_CUSTOMERS - 0.5]
            if len(common) > 1:
                shares = shares[common] / shares[common].sum()
                usable = [
                    Categories(name, len(found), [labels[n] for n in common], shares.tolist())
                ]
        found += usable
        if not usable:
            why = (
                "the day of the first order counts by itself, and no other date does"
                if column.type == "date"
                else "too few first orders share a value, or nearly all do"
            )
            notes.append(note("feature_unused", f"'{name}' is not used: {why}.", name))
    return found, notes


def read_features(log: OrderLog, attributes: Sequence[Attribute]) -> Floats:
    """As `Arrivals.features` has them, with a row for each of the log's customers."""
    firsts, named = log.orders.table.take(log.first_rows), list(filter(is_named, attributes))
    values = np.zeros((log.customers, len(named)))
    for each in named:
        name = firsts.column(each.name, "the model").name
        if isinstance(each, Bins):
            values[:, each.feature] = firsts.numbers(name).values
        else:
            levels = firsts.levels(name)
            places = {category_key(label): place for place, label in enumerate(each.labels)}
            keys = [*levels.keys, category_key(_BLANK)]
            values[:, each.feature] = np.array([places.get(key, np.nan) for key in keys])[
                levels.codes
            ]
    return values
