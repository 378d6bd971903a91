"""What the name of a column of dates says has happened on them."""

import re

from app.engine.roles.names import is_of_an_account
from app.engine.roles.outcomes import names_an_ending
from app.engine.roles.tokens import spelt

_ARRIVING = re.compile(
    r"creat|added|opened|sign ?(ed )?up|regist|receiv|submit|enquir|inquir|engage|arriv|entered"
    r"|captur|first|join|start|erstellt|eingang|angelegt|créa|alta"
)
_CREATING = re.compile(r"creat|added|sign ?(ed )?up|regist|joined|erstellt|angelegt|créa")
_ENQUIRING = re.compile(
    r"creat|added|opened|receiv|submit|enquir|inquir|engage|arriv|entered|captur|\b(lead|mql)\b"
    r"|erstellt|eingang|angelegt|anfrage|créa"
)
_STANDING = re.compile(
    r"since|\b(seit|depuis|desde)\b|customer|client|member|kunde|joined|hired|tenure"
    r"|first (order|purchase|invoice)"
)
# Besides the words for a win, a loss or a departure.
_CLOSING = re.compile(r"clos|paid|abschluss|cierre|clôtur|\bend")
_SIGNING_UP = re.compile(r"signed up|subscribed")
_ASIDE = re.compile(
    r"birth|\bdob\b|born|founded|geburt|\blast|latest|recent|modif|updat|chang|\bnext|\bdue|expect"
    r"|expir|renew|export|geändert|letzte"
)


def is_arrival(name: str) -> bool:
    return bool(_ARRIVING.search(spelt(name)))


def is_surely_arrival(name: str) -> bool:
    """Narrower than `is_arrival`: a sign-up or a start may lie years before the sale began."""
    return bool(_ENQUIRING.search(spelt(name))) and not is_standing(name)


def is_standing(name: str) -> bool:
    """As `customer since` is: it says how long somebody has been known, and not when they asked."""
    return bool(_STANDING.search(spelt(name))) or is_of_an_account(name)


def is_creation(name: str) -> bool:
    """Narrower than an arrival: before this day, there was no such record."""
    return bool(_CREATING.search(spelt(name))) and not (is_closing(name) or is_aside(name))


def is_closing(name: str) -> bool:
    words = _SIGNING_UP.sub("", spelt(name))
    return bool(_CLOSING.search(words)) or names_an_ending(words)


def is_aside(name: str) -> bool:
    """A birthday, a plan or a last change, which neither starts a lead's story nor ends it."""
    return bool(_ASIDE.search(spelt(name)))
