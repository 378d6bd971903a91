"""What the name of a column of dates says has happened on them."""

import re

from app.engine.tables.names import words_of

_ARRIVING = re.compile(
    r"creat|added|opened|sign ?(ed )?up|regist|receiv|submit|enquir|inquir|engage|arriv|entered"
    r"|captur|first|join|start|erstellt|eingang|angelegt|créa|alta"
)
_CREATING = re.compile(r"creat|added|sign ?(ed )?up|regist|joined|erstellt|angelegt|créa")
_CLOSING = re.compile(
    r"clos|won\b|\bwin\b|conver|purchas|order|sold|sale|signed\b(?! up)|paid|abschluss"
    r"|cierre|clôtur|cancel|churn|left|leav|terminat|\bend"
)
_ASIDE = re.compile(
    r"birth|\bdob\b|born|founded|geburt|\blast|latest|recent|modif|updat|chang|\bnext|\bdue|expect"
    r"|expir|renew|export|geändert|letzte"
)


def is_arrival(name: str) -> bool:
    return bool(_ARRIVING.search(_spelt(name)))


def is_creation(name: str) -> bool:
    """Narrower than an arrival: before this day, there was no such record."""
    return bool(_CREATING.search(_spelt(name))) and not (is_closing(name) or is_aside(name))


def is_closing(name: str) -> bool:
    return bool(_CLOSING.search(_spelt(name)))


def is_aside(name: str) -> bool:
    """A birthday, a plan or a last change, which neither starts a lead's story nor ends it."""
    return bool(_ASIDE.search(_spelt(name)))


def _spelt(name: str) -> str:
    return " ".join(words_of(name))
