from urllib.parse import urlencode

from pydantic import ConfigDict, field_validator

from app.api.typed_numbers import read_number, write_number
from app.platform.schemas import RequestBody


class EconomicsQuery(RequestBody):
    """Each replaces its namesake in the training request's `economics`."""

    contribution: float | None = None
    """What a new customer brings on average. With `contact_cost`, it adds the profit curve."""
    contact_cost: float | None = None
    """The cost of contacting one lead, won or not."""
    contribution_sd: float | None = None
    """How unsure you are of `contribution`, as a standard deviation."""
    sales_cost: float | None = None
    """What your own team spends to close one sale."""
    direct_selling: float | None = None
    """The share of sales that your own team closes, as a fraction."""
    commission: float | None = None
    """The share of the contribution that a partner keeps, as a fraction."""

    def for_link(self) -> str:
        stated = self.model_dump(exclude_none=True)
        query = urlencode({name: write_number(value) for name, value in stated.items()})
        return query and f"?{query}"


class LinkQuery(EconomicsQuery):
    """People type these. Mail and chat programs add parameters of their own to a link."""

    model_config = ConfigDict(extra="ignore")

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, text: str) -> float | None:
        return read_number(text) if text.strip() else None
