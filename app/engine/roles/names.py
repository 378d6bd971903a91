"""What a column's name says about its cells, where the cells cannot say it themselves."""

import re
from collections.abc import Collection, Iterable

from app.engine.money.lifetime import TimeUnit
from app.engine.roles.tokens import spelt, words_of
from app.engine.tables.values import CURRENCY_CODES

_CODE_WORDS = {"id", "zip", "zipcode", "postcode", "postal", "plz", "code", "sic", "naics"}
_SURE_ID_WORDS = {"id", "uid", "uuid", "guid", "pk", "identifier"}
_ID_WORDS = _SURE_ID_WORDS | {"key", "ref", "reference", "index", "row"}
_ID_WORDS |= {"no", "nr", "nbr", "number", "nummer", "numero", "número", "numéro", "serial"}
_NUMBERED = (
    "acc|acct|account|application|case|client|cliente|company|contact|contract|cust|customer|deal"
    "|invoice|konto|kun|kunden|lead|member|opp|opportunity|order|person|policy|prospect|rec|record"
    "|ref|row|seq|serial|subscriber|ticket|user"
)
_NUMBERING = "id|key|no|nr|nbr|num|number|nummer|numero|ref|code"
_GLUED_ID = re.compile(
    rf"\w*(?:{_NUMBERED})(?:{_NUMBERING})|(?:id|no|nr|numero)(?:de)?(?:{_NUMBERED})"
)
_MONEY = re.compile(
    r"\w*(?:amount|revenue|price|budget|profit|margin|income|salary|turnover|betrag|umsatz|preis)s?"
    r"|(?:amt|value|cost|spend|spent|fee|charge|payment|sale|total|balance|contribution|deal)s?"
    r"|[am]rr|[at]cv|c?ltv|clv|gmv|wert|kosten|montant|prix|importe|monto|precio|valor|ingresos"
)
_NOT_MONEY = {"count", "rate", "ratio", "percent", "pct", "days", "visits", "score", "year"}
_CURRENCY_WORD = re.compile(r"currency(?:iso)?(?:code)?|curr|ccy|währung|devise|moneda|valuta")

_DATE_NAME = re.compile(
    r"(?<!to.)(?<!to)(?<!up)(?<!candi)(?<!man)date(?![a-z])|^date|datum|timestamp"
    r"|^(?:created|updated|modified)$|ed.?(?:at|on)$",
    re.IGNORECASE,
)
_TIME_WORDS = {"time", "datetime", "ts", "epoch", "unixtime", "zeit", "zeitstempel", "fecha"}
_CALENDAR_WORDS = {"date", "created", "year", "month"}
_UNIT_WORDS: dict[TimeUnit, re.Pattern[str]] = {
    "day": re.compile(r"days?|tagen?|jours?|d[ií]as?"),
    "week": re.compile(r"weeks?|wks?|wochen?|semaines?|semanas?"),
    "month": re.compile(r"months?|mths?|mos?|monaten?|mois|mes(es)?"),
    "quarter": re.compile(r"quarters?|qtrs?|quartale?"),
    "year": re.compile(r"years?|yrs?|jahren?|ans|années|años"),
}
_ACCOUNT_WORDS = {"account", "acct", "company", "organisation", "organization", "org", "firm"}
_ACCOUNT_WORDS |= {"household", "employer", "firma", "unternehmen", "empresa", "entreprise"}
_LEAD_WORDS = {"lead", "contact", "prospect", "customer", "client", "user", "person", "email"}
_LEAD_WORDS |= {"opportunity", "deal", "visitor", "member", "subscriber", "record"}
_NAMING_WORDS = {"id", "name", "no", "nr", "number", "key", "ref", "code", "uuid", "domain"}
_NAMING_WORDS |= {"associated", "primary", "address"}
_PHONE_WORDS = {"phone", "telephone", "tel", "mobile", "mobilephone", "fax", "cell"}
_PERSON_NAME = re.compile(
    r"((contact|customer|lead) )?((first|last|full|middle|given|family|sur) ?)?name"
)
_STOCK_ANSWER = re.compile(
    r"tb[acd]|unknown|unsure|pending|missing|undisclosed|confidential|other|varies|ask( sales)?"
    r"|(not|no) (known|given|sure|set|stated|available|applicable|provided|data|answer|idea|budget)"
    r"|unbekannt|k a|inconnu|desconocido|error|(div 0|value|ref|name|num)"
)
_TITLE_NAME = re.compile(
    r"job|title|position|role|function|occupation|profession|designation|headline"
    r"|beruf|funktion|poste|fonction|cargo|puesto"
)
_JOB_WORDS = frozenset(
    {"manager", "director", "engineer", "analyst", "officer", "president", "vp", "ceo", "cto"}
    | {"cfo", "founder", "head", "specialist", "coordinator", "assistant", "consultant", "intern"}
)


def is_own_output(name: str) -> bool:
    return words_of(name)[:1] == ["leadlift"]


def is_code(name: str) -> bool:
    """Whether digits under this name are labels, such as postcodes, and not amounts."""
    words = words_of(name)
    return bool(words) and words[-1] in _CODE_WORDS


def is_id(name: str) -> bool:
    """Whether this is a usual name for an id: `Lead ID`, `ACCTNO`, `cust_num`, `Order #`."""
    words = words_of(name)
    if not words:
        return name.strip() == "#"
    return words[-1] in _ID_WORDS or words[0] == "id" or is_surely_id(name)


def is_surely_id(name: str) -> bool:
    """Narrower: `Price Index` and `visit_number` may be amounts, and `Invoice No` may not."""
    words = words_of(name)
    spelled = "".join(words) + "no" * name.rstrip().endswith("#")
    return not _SURE_ID_WORDS.isdisjoint(words[-1:]) or bool(_GLUED_ID.fullmatch(spelled))


def is_money(name: str) -> bool:
    words = words_of(name)
    if is_id(name) or is_code(name) or _NOT_MONEY & set(words):
        return False
    return names_a_currency(name) or any(map(_MONEY.fullmatch, words))


def names_a_currency(name: str) -> bool:
    """Whether the name says which currency its amounts are in, as `revenue_usd` does."""
    return bool(currencies_named(name, CURRENCY_CODES))


def currency_subject(name: str) -> str | None:
    """`amount` for `Amount Currency`, nothing for `CurrencyIsoCode`, None for other names."""
    words = words_of(name)
    rest = [word for word in words if not _CURRENCY_WORD.fullmatch(word)]
    if rest == words:
        return None
    return "".join(word for word in rest if word not in ("iso", "code", "of"))


def currencies_named(name: str, codes: Collection[str]) -> list[str]:
    return [word.upper() for word in words_of(name) if word.upper() in codes]


def says_converted(name: str) -> bool:
    """As `Amount (converted)` does, of an amount in the firm's own currency."""
    return "converted" in words_of(name)


def is_date(name: str) -> bool:
    return bool(_DATE_NAME.search(name))


def is_time(name: str) -> bool:
    """Weaker than a date: `time` may be how long something took."""
    return not _TIME_WORDS.isdisjoint(words_of(name))


def is_calendar_point(name: str) -> bool:
    """Wider than a date: a year or a month will do."""
    return not _CALENDAR_WORDS.isdisjoint(words_of(name))


def time_unit(name: str) -> TimeUnit | None:
    """`month` for `tenure_months`. None if the name has no unit, or several."""
    words = words_of(name)
    named = [unit for unit, pattern in _UNIT_WORDS.items() if any(map(pattern.fullmatch, words))]
    return named[0] if len(named) == 1 else None


def is_account(name: str) -> bool:
    subject = set(words_of(name)) - _NAMING_WORDS
    return bool(subject) and subject <= _ACCOUNT_WORDS


def is_of_an_account(name: str) -> bool:
    """As `Account Created` is, which says nothing of the lead itself."""
    return not _ACCOUNT_WORDS.isdisjoint(words_of(name))


def is_lead(name: str) -> bool:
    """Two people can share a name, so only an id or an address counts."""
    words = set(words_of(name))
    return (is_id(name) or "email" in words) and words - _NAMING_WORDS <= _LEAD_WORDS


def is_owner(name: str) -> bool:
    return "owner" in words_of(name)


def is_phone(name: str) -> bool:
    return not _PHONE_WORDS.isdisjoint(words_of(name))


def is_person_name(name: str) -> bool:
    return bool(_PERSON_NAME.fullmatch(spelt(name)))


def is_stock_answer(key: str) -> bool:
    """Whether a word among numbers is one that anybody might type, and so tells of nobody."""
    return bool(_STOCK_ANSWER.fullmatch(spelt(key)))


def is_job_title(name: str) -> bool:
    return any(map(_TITLE_NAME.match, words_of(name)))


def has_a_job_word(words: Iterable[str]) -> bool:
    return not _JOB_WORDS.isdisjoint(words)
