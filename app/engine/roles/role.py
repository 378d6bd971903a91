"""The part that a column plays. It is stored with what used it, and shown in the answer."""

from typing import Self

from pydantic import BaseModel, Field


class Role(BaseModel, frozen=True):
    """What a column was taken for. A field of the request overrides it."""

    role: str = Field(
        description="Such as `id`, `account`, `arrival_date`, `close_date`, `order_number`, "
        "`test_arm` or `opt_out`. An outcome has the role `win` or `churn`, for its yes."
    )
    column: str = Field(description="The column that plays it.")
    evidence: str = Field(description="Why, in words.")
    certain: bool = Field(
        description="True if the request said so, the name is known whole or the rows prove it. "
        "False for a guess."
    )
    field: str | None = Field(None, description="The request's field that overrides it, if any.")
    values: list[str | None] | None = Field(
        None, description="The values that it acts on, such as an opt-out's. null is a blank."
    )

    @classmethod
    def stated(
        cls, role: str, column: str, field: str, values: list[str | None] | None = None
    ) -> Self:
        why = "The settings name it."
        return cls(role=role, column=column, evidence=why, certain=True, field=field, values=values)
