"""A name or a value as words. Only this package may import it, so no other can match words."""

import re

# CRMs write OWNERID and postalcode without a break between the words.
_GLUED = re.compile(
    r"(owner|account|contact|lead|customer|user|campaign|company|record|type|product|by)(?=id$)"
    r"|(?<=\w)(?=(date|year|phone|postalcode|zipcode)$)|(?<=postal)(?=code$)"
)


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.removesuffix("__c").removesuffix("__C"))
    return re.findall(r"[^\W_]+", _GLUED.sub(r"\g<0> ", spaced.lower()))


def spelt(name: str) -> str:
    """In lower case, with one space between words."""
    return " ".join(words_of(name))
