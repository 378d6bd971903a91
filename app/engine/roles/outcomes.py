"""The one list of words for won, lost, stayed and left, and what follows from it about a yes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from typing import Literal, NamedTuple, TypeAlias

from app.engine.roles.tokens import words_of
from app.engine.tables.values import parse_boolean

Meaning: TypeAlias = Literal["win", "churn"]
OPPOSITE: dict[Meaning, Meaning] = {"win": "churn", "churn": "win"}


class _Fate(Enum):
    """Each value matches whole words."""

    WON = (
        r"won|wins?|winner|conver(t|ts|ted|sions?)|acqui(red|sition)|bought|buy(s|er|ing)?"
        r"|purchas(e|es|ed|er)|order(s|ed)?|sold|sales?|respon(se|ded|der)|accept(ed)?|signed"
        r"|success(ful)?|subscribed|qualified|positive|gewonnen|gekauft|gagn[ée]e?|ganad[oa]"
    )
    LOST = (
        r"lost|loss|lose|reject(ed)?|declined?|fail(ed|ure)?|(dis|un)qualified|unconverted|dead"
        r"|junk|spam|negative|verloren|perdue?|perdid[oa]"
    )
    STAYED = (
        r"active|retain(ed)?|retention|renew(ed|al)?|stay(s|ed)?|censor(ed)?|alive|current"
        r"|existing|loyal|saved|kept|recovered|reactivated|aktiv|actif|activ[oa]"
    )
    LEFT = (
        r"churn(s|ed|er)?|attrit(ed|ion)|cancel(l?ed|l?ation)?|left|leaver?|exit(ed)?|lapsed?"
        r"|terminat(ed|ion)|unsubscribed?|depart(ed|ure)|defect(ed|ion)|quit|drop(ped)?out"
        r"|inactive|dormant|deactivated|expired|ended|gone|abandon(ed)?|gekündigt|kündigung"
        r"|abgewandert|résili(ée?|ation)|baja"
    )

    @property
    def meaning(self) -> Meaning:
        return "win" if self in (_Fate.WON, _Fate.STAYED) else "churn"


_DENIALS = frozenset(
    {"not", "no", "non", "never", "didn", "doesn", "hasn", "isn", "without", "stopped", "ceased"}
    | {"refunded", "paused", "withdrawn", "reversed", "prevented", "avoided", "skipped", "missed"}
    | {"nicht", "kein", "pas", "sin"}
)
# Beside a word of the list, these leave its sense as it is.
_NEUTRAL = re.compile(
    r"is|has|was|did|will|have|had|the|a|as|of|to|in|on|at|after|within|next|last|first|ever|still"
    r"|flag|label|value|status|stage|state|outcome|result|target|indicator|ind|yn|y|n|bool|binary"
    r"|customers?|clients?|members?|users?|subscribers?|leads?|deals?|opportunity|opp|account"
    r"|subscription|membership|contract|plan|service|closed|date|days?|weeks?|months?|years?"
    r"|[0-9]+[dwmy]?"
)
# ISWON and closedwon have no break between their words, and "dropped out" has one too many.
_GLUED_START = re.compile(r"^(?:is|has|closed)(?=\w{3})")
_PARTED = re.compile(r"\b(drop(?:ped)?) out\b")

# Where a team records what became of a lead, and what it records there besides won and lost.
_VERDICT_COLUMN = re.compile(r"status|stage|\btags?\b|reason|result|outcome|dispos|quali|rating")
_DISPOSITION = re.compile(
    r"closed|duplicate|\bnot |no (answer|resp|show|budget)|invalid|wrong|bounced|unreachable"
    r"|bad fit"
)
# What such a column holds before anybody has worked on the lead.
_STARTING_VALUE = re.compile(
    r"new|open|none|no|unknown|unrated|unassigned|unqualified|pending|select|tbd|default|lead|neu"
    r"|not (yet )?\w+|no (contact|activity|response)"
)
_SCORE_WORDS = {"score", "probability", "prob", "propensity", "likelihood", "risk", "chance"}
_SCORE_WORDS |= {"prediction", "predicted", "predictive", "pred", "forecast"}
_SCORED_THINGS = {"close", "closing", "lead", "deal", "model"}


class Direction(NamedTuple):
    """What the words say of a yes. They are `in_doubt` if they conflict, or hold a denial.

    Otherwise `meaning` is None if no word is known, and `certain` only if all of them are.
    """

    meaning: Meaning | None = None
    certain: bool = False
    in_doubt: bool = False

    def turned(self) -> "Direction":
        return self._replace(meaning=self.meaning and OPPOSITE[self.meaning])


def find_direction(
    column: str, positive: Sequence[str | None], negative: Sequence[str | None]
) -> Direction:
    """By the values if they say anything, or else by the column's name."""
    yes, no = _said_by_values(positive), _said_by_values(negative).turned()
    if not any(map(names_a_fate, filter(None, negative))):
        no = Direction()  # "No reply" is what a no usually is.
    if yes.certain and no.certain and yes.meaning != no.meaning:
        return Direction(in_doubt=True)
    if yes.certain:
        return yes
    # Whatever stands against "Lost" is a win. Against "Active" it could be an upgrade.
    if no.certain and (no.meaning == "win" or yes.in_doubt or yes.meaning == "churn"):
        return no if yes.meaning in (None, no.meaning) else Direction(in_doubt=True)
    if yes.in_doubt or no.in_doubt or {yes.meaning, no.meaning} == {"win", "churn"}:
        return Direction(in_doubt=True)
    if yes.meaning or no.meaning:
        return Direction(yes.meaning or no.meaning)
    named = _said_by(column)
    if all(_flag(value) is False for value in positive):
        return named.turned()
    if all(_flag(value) for value in positive) or None in negative:
        return named
    # `churn` with the values A and B does not say which of them is the departure.
    return named._replace(certain=False)


def is_obvious_yes(value: str, other: str) -> bool:
    """Won beside lost, left beside stayed, or a known word beside its own denial."""
    fates, other_fates = _fates(value), _fates(other)
    if not _said_by(value).certain:
        return False
    if [word for word in _words(other) if word not in _DENIALS] == _words(value):
        return _words(other) != _words(value) and _Fate.LOST not in fates
    pairs = (({_Fate.WON}, {_Fate.LOST}), ({_Fate.LEFT}, {_Fate.STAYED}))
    return (fates, other_fates) in pairs and _said_by(other).certain


def names_a_fate(text: str) -> bool:
    return bool(_fates(text))


def names_an_ending(text: str) -> bool:
    """A win, a loss or a departure."""
    return bool(_fates(text) - {_Fate.STAYED})


def says_lost(value: str) -> bool:
    return _Fate.LOST in _fates(value)


def is_verdict_column(name: str) -> bool:
    return bool(_VERDICT_COLUMN.search(" ".join(_words(name))))


def is_verdict(value: str) -> bool:
    """Whether a value says what became of a lead or a customer."""
    settled = _fates(value) - {_Fate.WON}
    return bool(settled or "qualified" in value or _DISPOSITION.search(" ".join(_words(value))))


def is_starting_value(key: str) -> bool:
    return bool(_STARTING_VALUE.fullmatch(key))


def names_a_score_of(name: str, target: str) -> bool:
    """As `Churn Score` and `win_probability` do. A bare `score` may be anybody's."""
    words = set(words_of(name))
    subject = words - _SCORE_WORDS
    if not subject:
        return not words <= {"score", "risk"}
    of_the_outcome = subject & {*words_of(target), *_SCORED_THINGS} or names_an_ending(name)
    return subject != words and bool(of_the_outcome)


def _words(text: str) -> list[str]:
    words = _PARTED.sub(r"\1out", " ".join(words_of(text))).split()
    bare = [_GLUED_START.sub("", word) for word in words]
    return [short if _fate_of(short) else word for word, short in zip(words, bare, strict=True)]


def _fate_of(word: str) -> _Fate | None:
    return next((fate for fate in _Fate if re.fullmatch(fate.value, word)), None)


def _fates(text: str) -> set[_Fate]:
    return {fate for word in _words(text) if (fate := _fate_of(word))}


def _said_by(text: str) -> Direction:
    words, meanings = _words(text), {fate.meaning for fate in _fates(text)}
    # A bare "no" is an answer, and denies nothing.
    if len(meanings) > 1 or (len(words) > 1 and _DENIALS.intersection(words)):
        return Direction(in_doubt=True)
    if not meanings:
        return Direction()
    known_whole = all(_fate_of(word) or _NEUTRAL.fullmatch(word) for word in words)
    meaning = meanings.pop()
    # A cancellation that was cancelled is no departure.
    twice_negative = meaning == "churn" and sum(bool(_fate_of(word)) for word in words) > 1
    return Direction(meaning, certain=known_whole and not twice_negative)


def _said_by_values(values: Sequence[str | None]) -> Direction:
    """One value that is known whole speaks for those listed with it, unless another gainsays it."""
    said = [_said_by(value) for value in values if value]
    telling = [each for each in said if each.certain] or said
    meanings = {each.meaning for each in telling if each.meaning}
    if len(meanings) > 1 or any(each.in_doubt for each in telling):
        return Direction(in_doubt=True)
    return Direction(meanings.pop(), telling[0].certain) if meanings else Direction()


def _flag(value: str | None) -> bool | None:
    """None for a word that is neither yes nor no. A blank is a no."""
    with suppress(ValueError):
        return bool(parse_boolean(value))
    return None
