"""A run's sources held against the last good run, before any score is written."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from app.api.datasets.lineage import LEADS
from app.api.models.stored import LoadedVersion
from app.api.syncs.schemas import SourceRead
from app.api.syncs.scoring import Scored
from app.api.syncs.sources import Sources, SourceTable
from app.engine.decisions.feeds import (
    Reading,
    Watch,
    check_source,
    fallen_shares,
    missing_columns,
)
from app.engine.families.equation_model import EquationModel
from app.engine.tables.values import name_key
from app.errors import Note, Problem, note

_OPEN_LEADS, _THEIR_VALUES = "open leads", "their values"
_KEPT = "The run has stopped, and the last good scores stay."


class FeedCheck:
    """`standard` is what the last good run stored, and `readings` what this one is to store."""

    def __init__(self, standard: Mapping[str, Any] | None, as_of: date) -> None:
        self._last = {key: Reading.model_validate(each) for key, each in (standard or {}).items()}
        self._as_of = as_of
        self._faults: list[Note] = []
        self.readings: dict[str, Any] = {}
        self.notes: list[Note] = []

    def of_sources(self, sources: Sources) -> list[SourceRead]:
        """Raises at once for what no acceptance could mend."""
        read, lead_ids = [], None
        for source in (each for each in sources.all if each.pull):
            assert source.pull
            watch = _watch(source, sources.version)
            try:
                table = sources.read(source)
            except Problem as problem:
                if problem.code != "no_rows":
                    raise problem.after(f"{source.title} could not be read.") from None
                raise _bad_feed([note("source_shrunk", f"{source.title} has no rows.")]) from None
            if missing := missing_columns(table, watch):
                raise _bad_feed(missing)
            if source.part == LEADS and source.recipe and source.recipe.events:
                lead_ids = table.text(source.recipe.id_column or "")
            watch = replace(watch, lead_ids=lead_ids)
            # Another query is another source, and has no past.
            key = hashlib.sha256(source.pull.model_dump_json().encode()).hexdigest()
            last, trained = self._last.get(key), _as_trained(source, sources.version)
            checked = check_source(table, watch, self._as_of, last=last, trained=trained)
            self._faults += checked.faults
            self.notes += checked.notes
            self.readings[key] = checked.reading.model_dump(mode="json")
            name, newest = source.trained.name, checked.reading.newest
            read.append(SourceRead(part=source.part, name=name, rows=table.rows, newest=newest))
        return read

    def of_scores(self, scored: Scored) -> None:
        """Sound sources may still fail to join, or hold values that the model cannot read."""
        now = Reading.of_columns(scored.rows.height, scored.filled)
        all_scored = Reading.of_columns(1, {scored.value_column: 1})
        for key, reading, at_first in (
            (_OPEN_LEADS, now, all_scored),
            (_THEIR_VALUES, scored.familiar, Reading()),
        ):
            earlier = self._last.get(key, at_first)
            self._faults += fallen_shares("The list of open leads", reading, earlier)
            self.readings[key] = reading.model_dump(mode="json")

    def require_sound(self, *, accept_changes: bool) -> None:
        faults, self._faults = self._faults, []
        if faults and not accept_changes:
            raise _bad_feed(faults, can_be_accepted=True)
        self.notes += [note("change_accepted", f"Accepted: {each['message']}") for each in faults]


def _bad_feed(faults: list[Note], *, can_be_accepted: bool = False) -> Problem:
    finding = " ".join([*(each["message"] for each in faults), _KEPT])
    if not can_be_accepted:
        remedy = "Mend the source, give a query in the sync's `sources`, or train again."
        return Problem("bad_feed", finding, remedy=remedy, faults=faults)
    remedy = 'Mend the source. If the change is real, run once with {"accept_changes": true}.'
    return Problem("bad_feed", finding, remedy=remedy, fields=["accept_changes"], faults=faults)


def _as_trained(source: SourceTable, version: LoadedVersion) -> Reading:
    model, trained = version.model, source.trained
    day = source.recipe.exports_end if source.recipe else None
    day = day or (model.study.as_of if isinstance(model, EquationModel) else None)
    if not source.is_as_trained:
        return Reading(day=day)
    return Reading.of_columns(trained.rows, trained.filled, day)


def _watch(source: SourceTable, version: LoadedVersion) -> Watch:
    model, recipe, title = version.model, source.recipe, source.title
    spelt = {name_key(name): name for name in source.trained.filled}

    def own(names: Iterable[str | bool | None]) -> list[str]:
        keys = (name_key(name) for name in names if isinstance(name, str))
        return list(dict.fromkeys(spelt[key] for key in keys if key in spelt))

    if isinstance(model, EquationModel):
        read = {each.name for each in model.fields}
        # A list of the open leads alone needs no outcome.
        others = [model.id_column, model.target if source.is_as_trained else None]
        arrival = model.study.date_column
    else:
        log = model.purchases()
        read = {log.id_column, log.amount_column or log.id_column}
        others, arrival = [], log.date_column
    if recipe:
        read |= {name for name in recipe.days_since or () if f"days since {name}" in read}
        arrival = next((r.column for r in recipe.roles if r.field == "start_column"), None)
        others += [recipe.id_column, *(each.own_key or each.key for each in recipe.joins)]
        if recipe.outcome and recipe.outcome.dataset_id == source.trained.dataset_id:
            others += recipe.outcome.columns_read
    if recipe is None or source.role == "leads":
        times, features = own([arrival]), own(sorted(read))
        watch = Watch(title, next(iter(times), None), own([*features, *times, *others]), features)
        if isinstance(model, EquationModel) and own([model.target]):
            # Under a new name, the won and the lost would pass for open.
            closed = list(filter(None, [*model.positive, *model.negative]))
            return replace(watch, type_column=model.target, types=closed)
        return watch
    part = getattr(recipe, source.role)
    if isinstance(part, list):
        part = next(each for each in part if each.dataset_id == source.trained.dataset_id)
    if source.role == "joins":
        taken = [name for name, joined in (part.columns or {}).items() if {name, joined} & read]
        return Watch(title, columns=own([part.key, *taken]))
    dated = filter(None, [*recipe.events, *recipe.history, recipe.outcome])
    filters = [each.where for each in dated if each.dataset_id == part.dataset_id and each.where]
    whose, tested = part.id_column or recipe.id_column, (c.column for f in filters for c in f)
    watch = Watch(title, part.time_column, own([whose, part.time_column, *tested]), filters=filters)
    if source.role != "events":
        return watch
    features = own([whose, part.type_column, part.amount_column])
    return replace(
        watch,
        columns=own([*watch.columns, *features]),
        features=features,
        type_column=part.type_column or None,
        types=part.types or (),
        is_counted=True,
        id_column=whose,
    )
