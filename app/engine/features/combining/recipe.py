"""A combination with all that it takes to build the same columns again."""

from datetime import date
from typing import Any, TypeVar

from pydantic import Field

from app.engine.features.combining.options import Combination, Events, Join, Options
from app.errors import Problem

Part = TypeVar("Part", bound=Options)


class JoinRecipe(Join):
    columns: dict[str, str] | None = Field(
        None, description="Each column that is taken, with its name in the combined data set."
    )
    matched: float | None = Field(None, description="The share of the leads that found a row.")


class EventsRecipe(Events):
    types: list[str] | None = Field(None, description="The types that have columns of their own.")
    types_with_amounts: list[str] = Field([], description="Those whose amounts are added up too.")
    matched: float | None = Field(None, description="The share of the events that found a lead.")


class CombinationRecipe(Combination):
    """The request, completed by `like` and by what the data showed."""

    joins: list[JoinRecipe] = Field([], description="The joins, and the share that each matched.")  # type: ignore[assignment]
    events: list[EventsRecipe] = Field([], description="The logs, and their types of event.")  # type: ignore[assignment]
    days_since: list[str] | None = Field(
        None, description="The columns of dates that are turned into days before the cut-off."
    )
    cut_offs: list[date] = Field([], description="The days that were used as cut-offs.")
    exports_end: date | None = Field(None, description="The last day in the leads and the logs.")


def recipe_for(request: Combination, earlier: CombinationRecipe | None) -> CombinationRecipe:
    """Before any row is read. An `exports_end` says that `as_of` is only the earlier recipe's."""
    given = request.model_dump(include=request.model_fields_set & set(Combination.model_fields))
    if request.start_column and request.as_of is None and request.after_days is None:
        given["after_days"] = (earlier and earlier.after_days) or 0
    recipe = CombinationRecipe.model_validate(_like(earlier, request, given) if earlier else given)
    _require_complete(recipe)
    return recipe


def _like(
    earlier: CombinationRecipe, request: Combination, given: dict[str, Any]
) -> dict[str, Any]:
    dropped = {"outcome", "cut_offs"}
    if given.get("as_of") is not None or given.get("after_days") is not None:
        dropped |= {"as_of", "after_days", "exports_end"}
    if request.outcome:  # The same rows again, now that their outcomes are known.
        dropped.add("exports_end")
    fields = earlier.model_dump(exclude=dropped) | given
    if "joins" in given:
        fields["joins"] = _replaced("joins", earlier.joins, request.joins)
    if "events" in given:
        fields["events"] = _replaced("events", earlier.events, request.events)
    return fields


def _replaced(field: str, earlier: list[Any], given: list[Part]) -> list[dict[str, Any]]:
    if len(earlier) != len(given):
        detail = (
            f"For the same columns, `{field}` needs {len(earlier)} entries, in the order of the "
            f"`like` data set's `recipe`. It has {len(given)}."
        )
        raise Problem("recipe_differs", detail)
    pairs = zip(earlier, given, strict=True)
    return [old.model_dump() | new.model_dump(include=new.model_fields_set) for old, new in pairs]


def _require_complete(recipe: CombinationRecipe) -> None:
    has_cut_off = recipe.as_of is not None or recipe.after_days is not None
    outcome = recipe.outcome
    faults = {
        "`id_column` is needed: the column that tells the leads apart.": not recipe.id_column,
        "Give the leads as `dataset_id`, or `events` to take them from.": not (
            recipe.dataset_id or recipe.events
        ),
        "There is nothing to combine. Give `joins`, `events` or an `outcome`.": not (
            recipe.joins or recipe.events or outcome or recipe.like
        ),
        "Each of `joins` needs a `key`.": not all(join.key for join in recipe.joins),
        "Each of `events` needs a `time_column`.": not all(e.time_column for e in recipe.events),
        "`active_days` needs `events`.": bool(recipe.active_days and not recipe.events),
    }
    if fault := next((detail for detail, found in faults.items() if found), None):
        raise Problem("invalid_request", fault)
    if outcome and (recipe.events or outcome.within_days) and not has_cut_off:
        raise Problem(
            "cut_off_required",
            "As of when is a lead to be scored? Events count up to then, and the outcome from then "
            "on; counts of all time would give the outcome away. Send a past date as `as_of`, or "
            "`start_column` and `after_days` for so many days after each lead came in.",
        )
