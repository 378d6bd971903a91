"""Which words say that a column holds the arms of a test, and which arm got nothing."""

import re
from collections.abc import Sequence
from contextlib import suppress

from app.engine.roles.tokens import spelt
from app.engine.tables.values import parse_boolean

_GIVEN = re.compile(
    r"treat|\barm\b|variant|test|experiment|random|cell|offer|coupon|voucher|discount|incentive"
    r"|promo|spend|expense|price|mailing|creative"
)
_WITHHELD = re.compile(r"\b(control|ctrl|kontroll|hold ?out|held out|placebo|untreated)")
_NOTHING = re.compile(r"none|nothing|not? (\w[\w -]*)")
# A yes/no column such as "coupon" may say who used one. These names can only mean a test.
_TREATED = re.compile(r"treat|experiment|random|test group")


def control_among(column: str, arms: Sequence[str]) -> str | None:
    """The arm that got nothing, if the words show it."""
    with suppress(ValueError):
        by_flag = {parse_boolean(arm): arm for arm in arms}
        if by_flag.keys() == {True, False}:
            return by_flag[bool(_WITHHELD.search(spelt(column)))]
    controls = [arm for arm in arms if is_control(arm)]
    return controls[0] if len(controls) == 1 else None


def is_control(arm: str) -> bool:
    return bool(_WITHHELD.search(spelt(arm)) or _NOTHING.fullmatch(spelt(arm)))


def names_something_given(column: str) -> bool:
    return bool(_GIVEN.search(spelt(column)))


def names_a_test(column: str, control: str, arms: Sequence[str]) -> bool:
    """A value such as "none" is also found in columns that merely describe a lead."""
    name, own = spelt(column), spelt(control)
    if _TREATED.search(name) or _WITHHELD.search(f"{name} {own}"):
        return True
    nothing = _NOTHING.fullmatch(own)
    if nothing is None:
        return False
    # "No e-mail" stands beside kinds of e-mail, and "no phone service" beside yes and no.
    withheld, others = nothing[1], (spelt(arm) for arm in arms if arm != control)
    return bool(_GIVEN.search(name) or (withheld and all(withheld in arm for arm in others)))
