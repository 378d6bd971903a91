"""Phrases that the reader's notes and refusals share."""

from collections.abc import Sequence

NAMED_ROWS = 10


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(cell: str) -> str:
    cell = " ".join(cell.split())
    return f"'{cell}'" if len(cell) <= 60 else f"'{cell[:59]}…'"


def named_rows(numbers: Sequence[int], total: int, cells: Sequence[str] = ()) -> str:
    """`rows 4, 9 and 20 more`, with each row's cell if `cells` is given."""
    shown = [str(number) for number in numbers[:NAMED_ROWS]]
    if cells:
        shown = [f"{number} ({quoted(cell)})" for number, cell in zip(shown, cells, strict=False)]
    more = f" and {total - len(shown):,} more" if total > len(shown) else ""
    return f"row{'' if total == 1 else 's'} {', '.join(shown)}{more}"


def all_rows(numbers: Sequence[int]) -> str:
    return named_rows(numbers, len(numbers))
