"""Where a person is, before anything changes: in which columns, and among which models' leads."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.datasets import erased
from app.api.datasets.lineage import Lineage
from app.api.datasets.service import open_table
from app.api.datasets.tables import Dataset, DatasetSource
from app.api.erasures.logs import logged_ids
from app.api.erasures.schemas import ErasureRequest, LeftAlone
from app.api.models.tables import Version
from app.api.syncs.tables import Sync
from app.engine.features.combining.recipe import CombinationRecipe
from app.engine.people.identifiers import as_identifiers, is_serial
from app.engine.people.mentions import is_unmistakable
from app.engine.people.search import Search, Tie, Values
from app.engine.people.ties import Place, Verdict
from app.engine.roles.people import noun_of_table
from app.engine.scorecard.messages import listed
from app.engine.tables.ids import as_ids
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.errors import Note, Problem, note, question
from app.platform.runtime import Runtime


@dataclass
class _Model:
    """What ties a model's leads to data sets. `connections` are those that its syncs write to."""

    id_columns: set[str] = field(default_factory=set)
    dataset_ids: set[str] = field(default_factory=set)
    connections: set[str] = field(default_factory=set)


class Whereabouts:
    """`found` has the person's values by column, and `by_model` their ids among its leads."""

    def __init__(
        self, runtime: Runtime, request: ErasureRequest, heartbeat: Callable[[], None]
    ) -> None:
        self._given = [each or "" for each in as_identifiers(request.values)]
        self._confirmed = request.also_in or []
        self._models: dict[str, _Model] = defaultdict(_Model)
        self._stated: dict[str, set[str]] = defaultdict(set)
        self._ties: list[Tie] = []
        with runtime.database.read() as session:
            self.pulls = self._read_lineages(session)
        self.tables = dict(_open_all(runtime, self.pulls))
        self._tie_pulls()
        search = Search(self.tables, self._stated, self._ties, self._confirmed, heartbeat)
        search.look_for(self._given)
        self.found, self.addresses = search.found, search.addresses
        self._left: Values = defaultdict(set, search.left)
        for place, values in search.doubtful.items():
            self._left[place] |= values
        self.identifiers = {*self._given, *self.addresses}.union(*self.found.values())
        self._not_theirs_alone = search.held_by_others(self.identifiers)
        with runtime.database.read() as session:
            self._logged = logged_ids(session, self.identifiers)
        self.by_model: dict[str, set[str]] = defaultdict(set)
        self._left_models: dict[str, Verdict] = {}
        self._sort_models()
        if request.also_in is None:
            self._ask(search.doubtful)

    @property
    def left_alone(self) -> list[LeftAlone]:
        return [*map(_named, self._left), *(LeftAlone(id=m, name=m) for m in self._left_models)]

    @cached_property
    def mentioned(self) -> set[str]:
        """Those that stand for this person in any text. An order's number does not."""
        own = (values for place, values in self.found.items() if place.is_personal)
        ids = set(self._given).union(*own) - self._not_theirs_alone
        return self.addresses | set(filter(is_unmistakable, ids))

    def scopes(self) -> Iterator[tuple[str, str]]:
        """Each identifier with a scope in which it is this person's."""
        yield from ((value, erased.MENTIONS) for value in self.mentioned)
        for value in self.identifiers - self._not_theirs_alone:
            if not is_serial(value):
                yield value, erased.ANYWHERE
        for place, values in self.found.items():
            for value in values:
                if pull := self.pulls[place.dataset_id]:
                    yield value, erased.source_scope(pull, place.column.name)
                table = pull["request"].get("table") if pull and place.is_personal else None
                noun = place.column.noun or noun_of_table(table or "")
                others = (each for each, held in self._left.items() if value in held)
                if noun and all(each.column.noun != noun for each in others):
                    yield value, erased.noun_scope(noun)
        for name, values in self.by_model.items():
            yield from ((value, erased.model_scope(name)) for value in values)

    def stored_ids(self, session: Session) -> dict[str, set[str]]:
        """For each model, their ids in each spelling that its rows or checksums may have."""
        logged, spellings = logged_ids(session, self.identifiers), self._spellings
        return {
            name: values.union(
                *(spellings.get(each, ()) for each in values),
                *(logged.get(name, {}).get(each, ()) for each in values),
            )
            for name, values in self.by_model.items()
        }

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        spellings = defaultdict(set)
        for place, values in self.found.items():
            rows = place.rows_of(values)
            written = as_ids(place.table.text(place.column.name).filter(rows))
            for value, own in zip(place.cells.filter(rows), written, strict=True):
                spellings[value].add(own)
        return spellings

    def notes(self) -> list[Note]:
        met = set[str]().union(*self.found.values(), *self._logged.values())
        if not (places := [str(n) for n, each in enumerate(self._given, 1) if each not in met]):
            return []
        finding = (
            f"No row has value {listed(places)} of the {len(self._given):,} as its own id or "
            "address. Scores are logged by id alone: if this person was scored and is in no data "
            "set, erase their id too."
        )
        return [note("not_found", finding)]

    def _read_lineages(self, session: Session) -> dict[str, dict[str, Any] | None]:
        """Gives each data set's pull, if it has one."""
        datasets = sa.select(Dataset.id, Dataset.pull, Dataset.recipe).order_by(Dataset.created_at)
        stored = session.execute(datasets).all()
        for each in stored:
            if each.recipe:
                self._tie_sources(each.id, CombinationRecipe.model_validate(each.recipe))
        uncombined = sa.select(DatasetSource).join(Dataset).where(Dataset.recipe.is_(None))
        self._copies = [(row.dataset_id, row.source_id) for row in session.scalars(uncombined)]
        id_column = Version.figures["id_column"].as_string()
        for name, column, kept in session.execute(
            sa.select(Version.name, id_column, Version.lineage)
        ):
            model, lineage = self._models[name], Lineage.model_validate(kept)
            model.dataset_ids |= {each.dataset_id for each in lineage.walk()}
            for source in lineage.walk():
                if source.recipe:
                    self._tie_sources(source.dataset_id, source.recipe)
            if column:
                model.id_columns.add(name_key(column))
                self._stated[lineage.dataset_id].add(column)
        for sync in session.scalars(sa.select(Sync)):
            self._models[sync.settings["model"].partition("@")[0]].connections.add(
                sync.connection_id
            )
        return {each.id: each.pull for each in stored}

    def _tie_sources(self, dataset_id: str, recipe: CombinationRecipe) -> None:
        if not (own := recipe.id_column):
            return
        ends = [(each, own) for each in (dataset_id, recipe.dataset_id) if each]
        for file in filter(None, [*recipe.events, *recipe.history, recipe.outcome]):
            ends.append((file.dataset_id, file.id_column or own))
        for source_id, column in ends:
            self._stated[source_id].add(column)
        for join in recipe.joins:
            if join.key and name_key(join.own_key or join.key) == name_key(own):
                ends.append((join.dataset_id, join.key))
        self._ties.append(frozenset((each, name_key(column)) for each, column in ends))

    def _tie_pulls(self) -> None:
        """And a campaign's results to its list."""
        alike = defaultdict(set)
        for dataset_id, table in self.tables.items():
            pull = self.pulls[dataset_id]
            copies = [pair for pair in self._copies if dataset_id in pair]
            for key in (name_key(column.name) for column in table.columns):
                for pair in copies:
                    alike[repr((pair, key))].add((dataset_id, key))
                if pull:
                    alike[erased.source_scope(pull, key)].add((dataset_id, key))
        self._ties += [frozenset(each) for each in alike.values() if len(each) > 1]

    def _sort_models(self) -> None:
        for name in self._models.keys() | self._logged.keys():
            for value in self.identifiers:
                verdict, is_logged = (
                    self._in_model(name, value),
                    value in self._logged.get(name, ()),
                )
                if verdict == "same" or (is_logged and name in self._confirmed):
                    self.by_model[name].add(value)
                elif is_logged and self._left_models.get(name) != "doubt":
                    self._left_models[name] = verdict

    def _in_model(self, name: str, value: str) -> Verdict:
        model = self._models[name]
        theirs, others = (
            [place for place, values in each.items() if value in values]
            for each in (self.found, self._left)
        )

        def is_named(place: Place) -> bool:
            return name_key(place.column.name) in model.id_columns

        def is_named_clearly(place: Place) -> bool:
            """A log numbers its own rows as `id` too."""
            return is_named(place) and bool(place.is_personal or place.column.noun)

        def is_its_own(place: Place) -> bool:
            if (
                (pull := self.pulls[place.dataset_id])
                and place.is_personal
                and not place.column.noun
            ):
                return pull["connection_id"] in model.connections or is_trained_on(place)
            return is_trained_on(place)

        def is_trained_on(place: Place) -> bool:
            return place.dataset_id in model.dataset_ids and is_named(place)

        if any(map(is_its_own, theirs)):
            return "same"
        if any(map(is_its_own, others)):
            return "other"
        if not is_serial(value):
            return "doubt" if others else "same"
        if any(map(is_named_clearly, theirs)):
            return "doubt" if any(map(is_named, others)) else "same"
        if value not in self._given:
            is_personal = any(place.is_personal for place in theirs)
            return "doubt" if is_personal and not model.id_columns else "other"
        holders = [each for each, values in self._logged.items() if value in values]
        return "same" if holders == [name] and not (theirs or others) else "doubt"

    def _ask(self, doubtful: Collection[Place]) -> None:
        models = [name for name, verdict in self._left_models.items() if verdict == "doubt"]
        places = {each.id: f"'{each.name}' ({each.column})" for each in map(_named, doubtful)}
        places |= {name: f"the scores of '{name}'" for name in models}
        if places:
            raise question(
                "same_person_unknown",
                f"The same id or address is in {listed(list(places.values()))}, where it could be "
                "somebody else's. Where is it this person's? Nothing has been erased yet.",
                field="also_in",
                choices=list(places),
                several=True,
                remedy="Send the request again with those in `also_in`, or with [] for none.",
                places=places,
            )


def _named(place: Place) -> LeftAlone:
    return LeftAlone(id=place.choice, name=place.table.name or "", column=place.column.name)


def _open_all(runtime: Runtime, dataset_ids: Mapping[str, object]) -> Iterator[tuple[str, Table]]:
    for dataset_id in dataset_ids:
        if table := open_unless_deleted(runtime, dataset_id):
            yield dataset_id, table


def open_unless_deleted(runtime: Runtime, dataset_id: str) -> Table | None:
    try:
        return open_table(runtime, dataset_id)
    except Problem as problem:
        if problem.status != 404:
            raise
    return None
