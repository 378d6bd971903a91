"""The people on a list who count in a total, and the rows that go back to the user."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from app.engine.decisions.result import Skipped
from app.engine.money.economics import LARGEST_AMOUNT
from app.engine.roles.role import Role
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.tables.currencies import require_one_currency
from app.engine.tables.filters import Condition, check_values
from app.engine.tables.selection import RowSelection
from app.engine.tables.table import Table
from app.errors import Problem, with_remedy

# So many rows are written out at a time, which bounds the memory that their text takes.
_BATCH_ROWS = 131_072


class EligibleRows(RowSelection):
    def __init__(self, table: Table, where: Sequence[Condition] | None) -> None:
        super().__init__(table, where)
        self.notes = check_values(table, where)
        self.roles: list[Role] = []

    @property
    def skipped(self) -> list[Skipped]:
        causes = [("filtered", self.filtered_out, "The row does not pass the filter.", "")]
        causes += [(each.reason, len(each.rows), each.why, each.remedy) for each in self.exclusions]
        return [
            Skipped(
                reason=reason,
                rows=rows,
                message=with_remedy(why, remedy),
                finding=why if remedy else None,
            )
            for reason, rows, why, remedy in causes
            if rows
        ]

    def leave_out_unscored(self, errors: pl.Series) -> None:
        why = "The model cannot read one of the row's values."
        self.leave_out(errors.is_not_null().to_numpy(), "unscored", why, errors)

    def leave_out_repeats(self, ids: pl.Series) -> None:
        rows = np.flatnonzero(self.used & ids.is_not_null().to_numpy())
        repeats = np.zeros(self.table.rows, dtype=bool)
        repeats[rows] = ~ids.gather(rows).is_first_distinct().to_numpy()
        self.leave_out(repeats, "duplicate", "An earlier row has the same id.")

    def amounts(self, column: str) -> Floats:
        """A column of money, NaN where it is blank. Rows with something else there are left out."""
        require_one_currency(self.table, column, self.matching, is_money=True)
        parsed = self.table.numbers(column)
        unusable = np.abs(parsed.values) > LARGEST_AMOUNT
        unusable[parsed.unreadable] = True
        self.leave_out(unusable, "unreadable_amount", f"The value of '{column}' is not an amount.")
        return parsed.values

    def require_somebody(self) -> None:
        if not self.used.any():
            causes = " ".join(f"{x.finding or x.message} ({x.rows:,} rows)" for x in self.skipped)
            remedies = (x.message.removeprefix(x.finding) for x in self.skipped if x.finding)
            finding = f"No row of the data set can be used. {causes}"
            raise Problem("no_usable_rows", finding, remedy="".join(remedies).strip())

    def batches(self, wanted: Mask) -> Iterator[tuple[Integers, Table]]:
        """The wanted rows in the data set's order, with their positions. A batch can be empty."""
        for start in range(0, self.table.rows, _BATCH_ROWS):
            rows = np.flatnonzero(wanted[start : start + _BATCH_ROWS])
            yield start + rows, self.table.slice(start, _BATCH_ROWS).take(rows)


def with_their_copies(rows: Mask, ids: pl.Series) -> Mask:
    """What one row says of a lead holds for its other rows too."""
    copies: Mask = ids.is_in(ids.filter(rows).drop_nulls().implode()).fill_null(False).to_numpy()
    return rows | copies


def with_results(table: Table, **columns: pl.Series | Floats) -> pl.DataFrame:
    """The user's columns and ours. Those from an earlier run are replaced where they stand."""
    return table.frame().with_columns(
        pl.Series(f"leadlift_{name}", values, nan_to_null=True) for name, values in columns.items()
    )
