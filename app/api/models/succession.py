"""What a new version takes over from an earlier one, and what it says about the live one."""

from collections.abc import Callable, Iterable
from typing import Any

from pydantic import ValidationError

from app.api.models.schemas import TrainBody, TrainRequest
from app.api.models.stored import LoadedVersion
from app.api.models.tables import Version
from app.engine.decisions.campaigns.suitability import meaning_is_in_doubt
from app.engine.families.family import Output
from app.engine.scorecard.messages import listed
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.errors import Note, note
from app.platform.web.problems import invalid_request

# These describe one export, or one outcome, and mean nothing for another.
_OF_THE_EXPORT = ("as_of", "new_dataset_id")
_OF_THE_TARGET = ("positive", "negative", "meaning", "close_column", "population_rate")
_OUTPUT_WORDS: dict[Output, str] = {
    "win_chance": "the chance of a win",
    "churn_risk": "the risk of leaving",
    "amount": "an amount",
    "uplift": "what a treatment does",
    "purchases": "purchases from an order log",
}


def complete_request(
    body: TrainBody, earlier: Version | None, table: Callable[[], Table]
) -> TrainRequest:
    given = body.model_dump(include=body.model_fields_set - {"like"})
    fields = _inherited(earlier, body, table()) | given if earlier else given
    try:
        return TrainRequest.model_validate(fields)
    except ValidationError as error:
        raise invalid_request(error.errors()) from None


def _inherited(earlier: Version, body: TrainBody, table: Table) -> dict[str, Any]:
    settings = dict(earlier.request)
    stale = list(_OF_THE_EXPORT) if settings["dataset_id"] != body.dataset_id else []
    if body.target and name_key(body.target) != name_key(settings.get("target", "")):
        stale += _OF_THE_TARGET
    settings = {name: value for name, value in settings.items() if name not in stale}
    # The waiting leads that showed a column to be late may be missing this time.
    late = [] if "positive" in stale else _held_back(earlier)
    wanted = set(map(name_key, [*body.keep, *(body.features or [])]))
    unwanted = set(map(name_key, body.exclude))
    exclude = [*settings.get("exclude", []), *late]
    settings["exclude"] = [
        n for n in dict.fromkeys(exclude) if table.find(n) and name_key(n) not in wanted
    ]
    settings["keep"] = [name for name in settings.get("keep", []) if name_key(name) not in unwanted]
    return settings


def as_settled(
    version: LoadedVersion, table: Table, *, also_without: Iterable[str] = ()
) -> TrainRequest:
    """Its request for a refit that nobody watches, which reads the outcome as the version does.

    Every column is offered again, but for those that were excluded or held back.
    """
    model, figures = version.scorecard, version.figures
    unwanted = dict.fromkeys([*kept_out(version), *also_without])
    settled: dict[str, Any] = {"exclude": [name for name in unwanted if table.find(name)]}
    if model.positive:
        settled |= {"positive": model.positive, "negative": model.negative or None}
        settled["meaning"] = None if meaning_is_in_doubt(figures) else figures.meaning
    return version.request.model_copy(update=settled)


def kept_out(version: LoadedVersion) -> list[str]:
    """With fewer waiting leads, a column that is filled in late might pass, and win any test."""
    left_out = version.figures.left_out
    own = [each.column for each in left_out if each.reason in ("leakage", "excluded")]
    return list(dict.fromkeys([*version.request.exclude, *own]))


def _held_back(version: Version) -> list[str]:
    left_out = (version.figures or {}).get("left_out", [])
    return [each["column"] for each in left_out if each["reason"] == "leakage"]


def taken_back(live: Version, features: list[str]) -> list[Note]:
    barred = set(map(name_key, [*live.request.get("exclude", []), *_held_back(live)]))
    if not (names := [f"'{name}'" for name in features if name_key(name) in barred]):
        return []
    finding = (
        f"This version uses {listed(names)}, which version {live.version} excluded or held back."
    )
    remedy = f'To train with that one\'s settings, send "like": "{live.name}@{live.version}".'
    return [note("column_taken_back", finding, remedy=remedy)]


def change_of_meaning(live: LoadedVersion, successor: LoadedVersion) -> str | None:
    """In words, if those who use the model's name would get another kind of figure."""
    old, new = _figure_of(live), _figure_of(successor)
    keeps_the_amount = successor.request.second_stage or not live.request.second_stage
    if old == new and keeps_the_amount:
        return None
    old += "" if keeps_the_amount else " with the amount of a win"
    return (
        f"Version {successor.version} gives {new}, while the programs and syncs that use "
        f"'{live.name}' get {old} from version {live.version}."
    )


def _figure_of(version: LoadedVersion) -> str:
    """Unlike `Model.predicts` it names no column, since exports differ in their names."""
    model = version.model
    words = " and ".join(_OUTPUT_WORDS[each] for each in sorted(model.outputs)) or model.predicts
    if "uplift" in model.outputs:
        words += " to leaving" if version.figures.meaning == "churn" else " to winning"
    unit = version.scorecard.clock_unit if model.scores_rows else None
    return f"{words} in the next {unit}" if unit else words
