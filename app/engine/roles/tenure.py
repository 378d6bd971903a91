"""Whether a column's name says that it counts how long somebody has been a customer."""

import re

from app.engine.roles.names import is_money, time_unit
from app.engine.roles.tokens import spelt, words_of

_TENURE = re.compile(
    r"tenure|seniority|longevity|time with|on books?|as (a )?(customer|client|member|subscriber)"
    r"|(account|customer|client|member\w*|subscri\w+|relationship) (length|duration|lifetime)"
    r"|(account|membership|subscription) age|length of (service|stay|relationship|member|subscri)"
    r"|anciennet|antig[uü]edad|kundendauer|zugehörigkeit"
)
# These say so only beside a unit of time.
_STAYING = re.compile(
    r"\bactive|subscri|member|customer|client|\bwith\b|lifetime|\bstay|service"
    r"|since (sign|join|start|first|regist|activ|creat|acqui)"
)
_A_LENGTH = re.compile(r"duration|length|lifetime|\bage\b|dauer|laufzeit|dur[ée]e|duraci")
_ANOTHER_TIME = re.compile(
    r"\b(last|latest|recent|inactive|idle|until|to|till|remaining|next|per|avg|average|late)\b"
    r"|\b(overdue|calls?|sessions?|visits?|group|band|sq|squared)\b|\d"
)


def is_tenure(name: str) -> bool:
    words = spelt(name)
    counts_time = time_unit(name) and (_STAYING.search(words) or len(words_of(name)) == 1)
    return could_be_tenure(name) and bool(_TENURE.search(words) or counts_time)


def could_be_tenure(name: str) -> bool:
    """Any length of time. The rows have to show the rest."""
    words = spelt(name)
    is_a_length = time_unit(name) or _TENURE.search(words) or _A_LENGTH.search(words)
    return bool(is_a_length) and not (is_money(name) or _ANOTHER_TIME.search(words))
