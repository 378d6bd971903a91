"""Which names and values say whether anybody has worked on a lead."""

import re

from app.engine.roles.tokens import spelt

# An effort of the seller's, as against a step that the buyer takes, such as a demo or a quote.
_EFFORT = re.compile(
    r"\b(call(s|ed)?|phoned|rang|dial(s|l?ed)?|contacted|(first|last) contact|worked|touch(es|ed)?"
    r"|attempt(s|ed)?|outreach|reached out|follow(ed)? ?ups?|approached|pursued|actioned|handled"
    r"|assigned|owner|rep|sdr|angerufen|anrufe|kontaktiert|bearbeitet|contactée?|appelée?"
    r"|contactad[oa]|llamad[oa]s?)\b"
)
# These are the buyer's doing, or the buyer's wish.
_NOT_AN_EFFORT = re.compile(r"\b(not|opt|book\w*|request\w*|schedul\w*|inbound|demo|discovery)\b")
_UNWORKED = re.compile(
    r"\b(not|never|nicht) (yet |been )?(contacted|called|worked|attempted|assigned|kontaktiert)\b"
    r"|\b(un(contacted|called|worked|touched|assigned|bearbeitet)|nobody)\b"
)


def names_an_effort(name: str) -> bool:
    words = spelt(name)
    return bool(_EFFORT.search(words)) and not _NOT_AN_EFFORT.search(words)


def says_unworked(value: str) -> bool:
    return bool(_UNWORKED.search(spelt(value)))
