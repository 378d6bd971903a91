"""Numbers as a reader wants them. Rounding never turns some into none, or most into all."""

from app.engine.scorecard.reason_numbers import may_be_a_year

MISSING = "–"


def number(value: float | None) -> str:
    if value is None:
        return MISSING
    return _with_minus(f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}")


def column_value(value: float) -> str:
    """Unlike a count or a sum, it may be a year."""
    return f"{value:.0f}" if may_be_a_year(value) else number(value)


def money(value: float | None) -> str:
    """With no currency, since the service is told none."""
    if value is None or not 0.01 <= abs(value) < 1000:
        return number(value)
    return _with_minus(f"{value:.2f}".removesuffix(".00"))


def percent(share: float | None) -> str:
    if share is None:
        return MISSING
    share = round(share, 12)  # Sums of shares miss 0 and 1 by a rounding error.
    if 0.9995 <= share < 1:
        return "over 99.9%"
    if 0 < share < 0.00001:
        return "under 0.001%"
    size = abs(share)
    whole = 0.0995 <= size < 0.99 or size >= 1 or size == 0
    digits = ",.0f" if whole else ".1f" if size >= 0.01 else ".2g"
    return _with_minus(f"{100 * share:{digits}}%")


def change(value: float | None) -> str:
    if value is None:
        return MISSING
    size = abs(value)
    digits = ",.0f" if size >= 100 else ".1f" if size >= 1 else ".2f" if size >= 0.1 else ".2g"
    return _with_minus(f"{value:+{digits}}") if value else "0"


def p_value(value: float | None) -> str:
    return MISSING if value is None else "< 0.001" if value < 0.001 else f"{value:.3f}"


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def _with_minus(text: str) -> str:
    return "−" + text[1:] if text.startswith("-") else text
