"""A number as a person types it, into a form or an address."""

from decimal import Decimal

from app.engine.tables.values import parse_number


def read_number(text: str) -> float | int:
    """A `ValueError` tells the person what to write."""
    try:
        value = None if "%" in text else parse_number(text)
    except ValueError:
        value = None
    if value is None:
        raise ValueError("Write a number, such as 20,000 or 2.5.")
    if _reads_as_thousands(text):
        whole = parse_number(text, ",")
        raise ValueError(f"'{text}' reads two ways. Write {whole:.0f} or {write_number(value)}.")
    return int(value) if value.is_integer() else value


def write_number(value: float | Decimal) -> str:
    """In a form that reads only one way."""
    text = f"{Decimal(str(value)).normalize():f}"
    return text + "0" if _reads_as_thousands(text) else text


def _reads_as_thousands(text: str) -> bool:
    """Half the world writes twenty thousand as 20.000. Our pages write it as 20,000."""
    return "." in text and parse_number(text, ".") != parse_number(text, ",")
