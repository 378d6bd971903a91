"""Which amounts say what a deal is worth, and which what a lead has cost."""

import re

from app.engine.roles.tokens import words_of
from app.engine.tables.values import CURRENCY_CODES

_DEAL = re.compile(
    r"deal|opp|opportunity|contract|order|quoted?|proposal|sale|ticket|project|expected|estimated"
    r"|est|potential|auftrag"
)
_SIZE = re.compile(r"size|value|revenue|price|total|margin|volume|worth|wert|volumen")
# With no other word, these can only be the deal's own.
_AMOUNT = re.compile(
    r"amount|amt|value|margin|contribution|[at]cv|[am]rr|betrag|auftragswert|montant|importe|monto"
)
_COST = re.compile(r"costs?|expenses?|exp|spend|spent|kosten")


def is_deal_size(name: str) -> bool:
    """As `Amount` and `deal size` are. `Annual Revenue` is the lead's own."""
    words = [word for word in words_of(name) if word.upper() not in CURRENCY_CODES]
    sized = any(_SIZE.fullmatch(word) or _AMOUNT.fullmatch(word) for word in words)
    of_a_deal = sized and any(map(_DEAL.fullmatch, words))
    return of_a_deal or (bool(words) and all(map(_AMOUNT.fullmatch, words)))


def is_a_cost(name: str) -> bool:
    return any(map(_COST.fullmatch, words_of(name)))
