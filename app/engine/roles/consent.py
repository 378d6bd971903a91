"""Which columns say who must not be contacted.

Anything that may bear on consent is noticed. It is acted on only where the name and every value
are known whole, since one more word can turn the sense round: `Consent`, `Consent Withdrawn`.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.engine.roles.coding import ANY_DATE, AnswerColumn, answer_key
from app.engine.roles.names import is_own_output
from app.engine.roles.role import Role
from app.engine.roles.tokens import spelt, words_of
from app.engine.tables.table import Column, Table

# A flag has no more states than this. A column with more holds reasons, links or ids.
_MOST_STATES = 12
# No phrase that is known whole has more letters.
_LONGEST_PHRASE = 60

# Phrases are matched with their words run together, as CRMs often write them.
_CHANNEL = (
    r"(?:e?mail(?:s|ings?)?|calls?|(?:tele)?phones?|sms|texts?|post(?:al)?|fax(?:es)?|whatsapp"
    r"|(?:tele)?marketing|newsletters?|contact|communications?|promotions?|werbung|publicidad)"
)
_FILLER = r"(?:is|has|of|to|for|from|by|at|on|all|bulk|lead|flag|status|date|time(?:stamp)?|yn|hs)"
_PADDING = f"(?:{_FILLER}|{_CHANNEL})*"
_REFUSAL = re.compile(
    rf"{_PADDING}(?:opt(?:ed)?out|unsubscribed?|dnc|dnd|suppress(?:ed)?|noconsent|deceased"
    rf"|(?:donot|dont)(?:{_CHANNEL}|allow|disturb|solicit)|marked(?:as)?spam"
    r"|consent(?:withdrawn|revoked|refused|denied)|(?:withdrawn|withdrew|revoked)consent"
    rf"|abgemeldet|werbesperre|désinscrite?){_PADDING}"
)
_PERMISSION = re.compile(
    rf"{_PADDING}(?:opt(?:ed)?in|consent(?:ed|given)?|contactable"
    rf"|(?:accepts?|allow|can|may|okto|permissionto){_CHANNEL}){_PADDING}"
)
# As values, these answer a question of consent. They do not show that it is one.
_AGREEING = re.compile(r"allow(?:ed)?|subscribed|granted|given|agreed|accepted")
_REFUSING = re.compile(r"(?:not|never)(?:allowed|subscribed|given|optedin)")
_DECLINING = re.compile(r"withdrawn|revoked|refused|denied|declined")
_TICKS = frozenset("x✓✔☑✅")

# Wherever one of these stands, in a name or a value, the column may concern consent.
_DENIAL = r"(?:donot|dont|notto(?:be)?|never|nicht|keine?|niet|geen|non|nepas|n[aã]o|no)"
_REACHING = (
    r"(?:ring|disturb|solicit|anruf|kontaktier|werbung|bellen|benaderen|contatt|chiam|démarch"
    r"|appeler|contacter|llam|molest|contactar|contatar|ligar)"
)
_TELLING = re.compile(
    r"consent|unsubscr|opt(?:ed|ing)?out|optedin|^optin|^dnc|suppress|(?:black|block|deny)list"
    rf"|(?:donot|dont|notto(?:be)?|never)(?:{_CHANNEL}|allow|send|market)|^{_DENIAL}{_REACHING}"
    r"|^(?:not|non|never)(?:subscribed|marketing)|^no(?:further)?(?:contact|marketing)$"
    r"|remove(?:d|me)?from|tobe(?:removed|forgotten|deleted)|spamcomplaint|deceased|einwillig"
    r"|widerspr|werbesperr|abgemeldet|désinscri|désabonn|afgemeld|belmeniet|descadastr"
    r"|отпис|配信停止|退订"
)
# These count only in a name. As values they are people, trades and topics: Robinson, GDPR webinar.
_TELLING_IN_A_NAME = re.compile(
    r"\b(?:opt|opted|optin\w*|unsub\w*|dn[cdem]|[cf]?tps|mps|ccpa|casl|tcpa|do ?not\w*)\b"
    r"|permission|(?:contact|mail|call|market|reach)able|solicit|objected|opposition|robinson"
    r"|bloctel|privacy|erasure|forg[eo]t|gdpr|dsgvo|rgpd|(?:legal|lawful|processing) ?basis"
    r"|widerruf|zustimm|sperr|abmeld|consenso|toestemming|autori[sz]a|samtyck|samtykk|zgod"
    r"|согласи|同意"
)
# These count in the name of a yes/no column, and in a value beside one that surely refuses.
_OBJECTION = re.compile(
    r"stop|objections?|complain(?:ed|t)|cleaned|archived|blocked|banned|barred|litigator|deletion"
    r"|delete[d]?|removal|remove[d]?|erase[d]?|away|undeliverable"
)
# In a yes/no column these count alone, or beside a channel or a message.
_WILL = re.compile(
    r"accepts?|allow\w*|disallow\w*|agree\w*|ok|okay|can|cannot|may|permit\w*|approved|wants?"
    r"|receives?|send|enabled?|disabled?|pref|preferences?|subscribe[dr]?|block\w*|ban|suspend\w*"
    r"|stop\w*|exclude\w*|mute\w*|pause\w*|restrict\w*|refus\w*|declin\w*|objects?|no|not|never"
    r"|dont|don|bounced?|invalid|spam|keine?|erlaubt|acc?ei?p?t[ae]|rece[bv]\w*|reserv(?:ert|asjon)"
)
_MESSAGE = re.compile(rf"{_CHANNEL}+|offers?|promos?|campaigns?|ads|reklam\w*|subscribed|bounced")


class Proposal(NamedTuple):
    """The role has the values that surely refuse. If it is not certain, some other `states` may.

    The `suggested` ones are then the likeliest answer, if there is any.
    """

    role: Role
    states: list[str | None]
    suggested: list[str | None] | None


def propose_opt_outs(table: Table) -> Iterator[Proposal]:
    for column in table.columns:
        if not is_own_output(column.name) and (found := _proposal(table, column)):
            yield found


def states_of(table: Table, name: str) -> list[str | None]:
    """The column's values, commonest first and a blank last. All dates are one state."""
    column = table.column(name)
    if column.type == "date":
        return [ANY_DATE, *([None] * bool(column.missing))]
    answers = AnswerColumn(table, name)
    return [*answers.answers(np.ones(table.rows, bool)), *([None] * bool(answers.blank().any()))]


def _proposal(table: Table, column: Column) -> Proposal | None:
    name = column.name
    is_flag = column.type == "date" or column.distinct <= _MOST_STATES
    named = is_flag and (_is_telling(name) or bool(_TELLING_IN_A_NAME.search(spelt(name))))
    may_be_yes_or_no = is_flag and not _is_a_measure(column) and _hints_at_consent(name)
    if not (named or may_be_yes_or_no or column.type == "category"):
        return None
    states = states_of(table, name)
    if may_be_yes_or_no and len(states) > 1:
        named |= any(map(_is_an_answer, states))
    yes_refuses = _known_whole(name) if named else None
    if states == [None] and yes_refuses is not False:
        return None
    if named:
        refuses = {state: _refuses(state, yes_refuses, states) for state in states}
        evidence = "Its name and its values say so."
    else:
        # Among a lead's statuses or tags, those that do not speak of consent refuse nothing,
        # unless they sound like an objection, or another says that consent was given.
        telling = {each: _known_whole(each) for each in states if each and _speaks_of_consent(each)}
        if not telling:
            return None
        agreed = False in telling.values()
        others = {each: None if agreed or _objects(each or "") else False for each in states}
        refuses, evidence = others | telling, "Its values say so."
    refusing = [state for state in states if refuses[state]]
    certain = None not in refuses.values()
    role = Role(
        role="opt_out",
        column=name,
        values=refusing,
        evidence=evidence if certain else "It may concern consent.",
        certain=certain,
        field="opt_outs",
    )
    # Where one side is known, the safe answer is that all but those who agreed have refused.
    oriented = any(each is not None for each in refuses.values()) or yes_refuses is not None
    suggested = [state for state in states if refuses[state] is not False] if oriented else None
    return Proposal(role, states, suggested)


def _is_a_measure(column: Column) -> bool:
    """Among new leads, a count such as `calls` may well hold nothing but 0 and 1."""
    in_digits = all(each.value.isdecimal() for each in column.commonest)
    is_plural = bool(re.fullmatch(f"{_CHANNEL}(?<!sms)(?<=s)", _run_together(column.name)))
    return column.type in ("date", "number") or (in_digits and is_plural)


def _refuses(state: str | None, yes_refuses: bool | None, states: list[str | None]) -> bool | None:
    """None if that is not known. `yes_refuses` is what the column's name says."""
    if (said := _said_by(state)) is not None or yes_refuses is None:
        return said
    if state is None:
        # An empty box of refusal refuses nothing. One of permission is a no only if the column has
        # no other way to say it: beside a no, a blank may be somebody who was never asked.
        is_checkbox = len(states) > 1 and all(_is_ticked(each) for each in states if each)
        return False if yes_refuses else is_checkbox or None
    if state == ANY_DATE:
        return yes_refuses
    if (ticked := _is_ticked(state)) is not None:
        return ticked == yes_refuses
    return True if not yes_refuses and _DECLINING.fullmatch(_run_together(state)) else None


def _said_by(value: str | None) -> bool | None:
    """Whether a value refuses in its own words."""
    phrase = _run_together(value or "")
    if _AGREEING.fullmatch(phrase) or _REFUSING.fullmatch(phrase):
        return bool(_REFUSING.fullmatch(phrase))
    return _known_whole(value or "")


def _is_an_answer(value: str | None) -> bool:
    phrase = _run_together(value or "")
    return (
        _is_ticked(value) is not None
        or phrase == "none"
        or any(x.fullmatch(phrase) for x in (_AGREEING, _REFUSING))
    )


def _known_whole(text: str) -> bool | None:
    """True for a refusal, False for a permission, and None for anything else."""
    if len(phrase := _run_together(text)) > _LONGEST_PHRASE:
        return None
    return True if _REFUSAL.fullmatch(phrase) else False if _PERMISSION.fullmatch(phrase) else None


def _is_ticked(value: str | None) -> bool | None:
    key = answer_key(value)
    return key if isinstance(key, bool) else True if key in _TICKS else None


def _is_telling(text: str) -> bool:
    """Within a word, or from the start of one: `Falcons Entertainment` holds no consent."""
    words = words_of(text)
    return any(
        _TELLING.search(word) or _TELLING.match("".join(words[place:]))
        for place, word in enumerate(words)
    )


def _speaks_of_consent(value: str) -> bool:
    return _is_telling(value) or bool(_known_whole(value))


def _objects(text: str) -> bool:
    return any(map(_OBJECTION.fullmatch, words_of(text)))


def _hints_at_consent(name: str) -> bool:
    """`Can we text you?` and a bare `Newsletter` do. `Has phone` and `Email opened` do not."""
    words = words_of(name)
    channels = [word for word in words if _MESSAGE.fullmatch(word)]
    will = [word for word in words if _WILL.fullmatch(word)]
    rest = [word for word in words if word not in channels + will]
    telling = [*will, *(word for word in channels if re.fullmatch(_CHANNEL, word))]
    alone = bool(telling) and all(re.fullmatch(_FILLER, word) and word != "has" for word in rest)
    return bool(channels and will) or alone or _objects(name) or _known_whole(name) is not None


def _run_together(text: str) -> str:
    return "".join(words_of(text))
