"""Decisions get a title, and data sets what a menu needs to know of them."""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"

JSON = sa.JSON(none_as_null=True)
TITLES = {"campaigns": "Contact list", "valuations": "Valuation", "forecasts": "Forecast"}


def upgrade() -> None:
    connection = op.get_bind()
    datasets = _add_columns(
        "datasets", column_names=JSON, empty_columns=JSON, results_of=sa.String()
    )
    stored = sa.table(
        "datasets", *map(sa.column, ("id", "name", "rows")), sa.column("columns", JSON)
    )

    def update(table: sa.TableClause, row_id: str, **values: object) -> None:
        connection.execute(sa.update(table).where(table.c.id == row_id).values(values))

    # One at a time, since the profiles of wide files are large.
    for dataset_id in connection.scalars(sa.select(stored.c.id)).all():
        _, name, rows, columns = connection.execute(
            sa.select(stored).where(stored.c.id == dataset_id)
        ).one()
        names = [each["name"] for each in columns]
        empty = [each["name"] for each in columns if each["missing"] == rows]
        update(datasets, dataset_id, column_names=names, empty_columns=empty)
        # The results of a campaign without a name were named after its id.
        if results := re.fullmatch(r"Results of (campaign_[0-9a-f]{20})", name):
            update(datasets, dataset_id, results_of=results[1])
            update(stored, dataset_id, name="Results of a campaign")

    for kind, title in TITLES.items():
        named = _add_columns(kind, title=sa.String())
        read = (sa.column("request", JSON), sa.column("figures", JSON))
        decisions = sa.table(kind, sa.column("id"), sa.column("model"), *read)
        for row in connection.execute(sa.select(decisions)).all():
            usual = f"{'Offer' if row.request.get('retention') else title} with {row.model}"
            update(named, row.id, title=row.request.get("name") or usual)
            if results := row.figures.get("results"):
                update(datasets, results["dataset_id"], results_of=row.id)


def _add_columns(table: str, **types: sa.types.TypeEngine[Any]) -> sa.TableClause:
    for name, kind in types.items():
        op.add_column(table, sa.Column(name, kind))
    return sa.table(table, sa.column("id"), *(sa.column(*each) for each in types.items()))
