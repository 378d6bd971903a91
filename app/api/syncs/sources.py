"""The sources in a version's lineage: where each is read today, and what the model needs of it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.datasets.lineage import LEADS, Lineage, Pulled, filled_rows
from app.api.datasets.service import open_table, read_limits
from app.api.datasets.tables import Dataset
from app.api.models.stored import LoadedVersion
from app.api.syncs.connection_schemas import PullRequest, PullSource
from app.api.syncs.connection_tables import Connection
from app.api.syncs.connections import find_connection
from app.api.syncs.connectors import CONNECTORS
from app.api.syncs.pulls import read_pull, require_fitting
from app.api.syncs.schemas import SyncSettings
from app.engine.families.equation_model import EquationModel
from app.engine.features.calendar import day_number
from app.engine.features.combining.recipe import CombinationRecipe
from app.engine.features.combining.replay import replay
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.errors import Problem, ask_later, gathering_questions, question
from app.platform.db import new_id
from app.platform.runtime import Runtime

_IN_WORDS = {
    LEADS: "The table of leads",
    "joins": "The joined table",
    "events": "The log",
    "history": "The history",
    "outcome": "The table of outcomes",
}


@dataclass(frozen=True)
class SourceTable:
    """A table that was pulled or uploaded. `recipe` is the one that names it, at `part`.

    With no `pull`, the stored data set is read as it is.
    """

    part: str
    trained: Lineage
    recipe: CombinationRecipe | None
    pull: PullSource | None = None

    @property
    def role(self) -> str:
        """`events` for `events[0]`, and `leads` for `leads.leads`."""
        return self.part.rpartition(".")[2].partition("[")[0]

    @property
    def title(self) -> str:
        return _IN_WORDS[self.role] + f" '{self.trained.name}'" * bool(self.trained.name)

    @property
    def settled_columns(self) -> set[str]:
        """A log's id and time are slow to profile, and only a filter still needs their types."""
        recipe, own = self.recipe, self.trained.dataset_id
        if recipe is None or self.role != "events" or own in (h.dataset_id for h in recipe.history):
            return set()
        logs = [log for log in recipe.events if log.dataset_id == own]
        parts = filter(None, [*logs, recipe.outcome])
        filtered = {name_key(condition.column) for part in parts for condition in part.where}
        names = (logs[0].id_column or recipe.id_column, logs[0].time_column)
        return {name for name in names if name and name_key(name) not in filtered}

    @property
    def is_as_trained(self) -> bool:
        pulled = _pull_of(self.trained)
        return bool(pulled and self.pull and pulled.request == self.pull.request)


def replays(version: LoadedVersion, settings: SyncSettings) -> bool:
    """If not, the model reads only fields of the CRM's records, and a run only changed records."""
    if settings.write_to or settings.valuation or settings.sources:
        return True
    model, recipe = version.model, version.lineage.recipe
    pulls = {each.part: pull for each in sources_of(version.lineage) if (pull := each.pull)}
    if pulls.keys() - {LEADS} or any(each.request.is_sql for each in pulls.values()):
        return True
    if not isinstance(model, EquationModel):
        return True
    mapped = set(map(name_key, settings.field_map))
    made = any(each.combined_in and name_key(each.name) not in mapped for each in model.fields)
    return bool(recipe and made and (recipe.has_cut_off or pulls))


def find_sources(
    session: Session, version: LoadedVersion, settings: SyncSettings
) -> list[SourceTable]:
    """Asks about each one that cannot be read again."""
    found = list(sources_of(version.lineage))
    if strays := settings.sources.keys() - {each.part for each in found}:
        raise Problem(
            "unknown_source",
            f"The model was not made from a source '{min(strays)}'. It has "
            f"{', '.join(each.part for each in found)}.",
            remedy="Use those names in `sources`.",
            fields=["sources"],
        )
    stated = {
        each.trained.dataset_id: PullSource(
            connection_id=given.connection_id or settings.connection_id,
            request=PullRequest.model_validate(given.model_dump(exclude={"connection_id"})),
        )
        for each in found
        if (given := settings.sources.get(each.part))
    }
    connections = {each.id: each for each in session.scalars(sa.select(Connection))}
    sources: dict[str, SourceTable] = {}
    with gathering_questions():
        for each in found:
            if (dataset_id := each.trained.dataset_id) in sources:
                continue
            pull = stated.get(dataset_id) or _reached(each.pull, connections, settings)
            if dataset_id in stated and pull:
                require_fitting(find_connection(session, pull.connection_id), pull.request)
            is_stored = session.scalar(sa.select(Dataset.id).filter_by(id=dataset_id))
            if pull or (is_stored and each.role in ("joins", "outcome")):
                sources[dataset_id] = SourceTable(each.part, each.trained, each.recipe, pull)
            elif each.role != "outcome":
                ask_later(_where_is(each))
    return list(sources.values())


def find_id_column(
    session: Session, version: LoadedVersion, settings: SyncSettings, leads: SourceTable
) -> str:
    """A database's own numbers could be those of other people in a CRM, so that is asked."""
    model, column, pull = version.model, settings.id_column, leads.pull
    own = model.id_column if isinstance(model, EquationModel) else model.purchases().id_column
    own = own or (leads.recipe.id_column if leads.recipe else None)
    if settings.write_to:
        column, text = column or own, "Which column tells the leads apart?"
    else:
        text = f"Which column holds the ids that these {settings.object} have in the CRM?"
        if pull and not pull.request.is_sql and pull.request.object == settings.object:
            column = column or CONNECTORS[find_connection(session, pull.connection_id).crm].id_field
    # An order log's values come with no other column.
    is_log = not isinstance(model, EquationModel)
    if column and not (is_log and name_key(column) != name_key(own or "")):
        return column
    choices = [own] if is_log else list(leads.trained.filled) or None
    raise question("id_column_required", text, field="id_column", choices=choices, suggested=own)


def joined_files(version: LoadedVersion, settings: SyncSettings) -> dict[str, str]:
    """The uploaded data sets that every run reads, each with its part."""
    return {
        each.trained.dataset_id: each.part
        for each in sources_of(version.lineage)
        if each.role == "joins" and not each.pull and each.part not in settings.sources
    }


def sources_of(lineage: Lineage, path: str = "") -> Iterator[SourceTable]:
    """A table that serves in two parts comes twice."""
    for part, each in lineage.parts().items():
        if each.recipe:
            yield from sources_of(each, f"{path}{part}.")
        else:
            yield SourceTable(path + part, each, lineage.recipe, _pull_of(each))


def _pull_of(lineage: Lineage) -> PullSource | None:
    return PullSource.model_validate(lineage.pull.model_dump()) if lineage.pull else None


def _reached(
    pull: PullSource | None, connections: Mapping[str, Connection], settings: SyncSettings
) -> PullSource | None:
    """A CRM's scores come from its own records, also if the model learnt from a sandbox's."""
    if pull is None:
        return None
    own = connections.get(settings.connection_id)
    is_there = pull.connection_id in connections
    if own and own.is_database == pull.request.is_sql and not (own.is_database and is_there):
        return pull.model_copy(update={"connection_id": own.id})
    return pull if is_there else None


def _where_is(source: SourceTable) -> Problem:
    why = "was pulled by a connection that is gone" if source.pull else "was a file"
    field = f"sources.{source.part}"
    return question(
        "source_unknown",
        f"{source.title} {why}, so a run cannot fetch newer rows. Where are they to be read?",
        field=field,
        remedy=f'Give `{field}` as a pull would ask for it, such as {{"table": "leads"}}.',
    )


class Sources:
    """Each is read once in a run, into files in `workspace`."""

    def __init__(
        self,
        runtime: Runtime,
        version: LoadedVersion,
        settings: SyncSettings,
        workspace: Path,
        heartbeat: Callable[[], None],
    ) -> None:
        self._runtime, self._settings, self._workspace = runtime, settings, workspace
        self._progress: Callable[[float], None] = lambda _: heartbeat()
        self._pulled: dict[str, Table] = {}
        self.follow(version)

    def follow(self, version: LoadedVersion) -> None:
        """Go by this version's lineage from now on, and keep what has been read."""
        self.version = version
        with self._runtime.database.read() as session:
            self.all = find_sources(session, version, self._settings)
            self.id_column = find_id_column(session, version, self._settings, self.all[0])

    def read(self, source: SourceTable) -> Table:
        if source.pull is None:
            return open_table(self._runtime, source.trained.dataset_id)
        if (key := source.pull.model_dump_json()) not in self._pulled:
            self._pulled[key] = read_pull(
                self._runtime,
                source.pull,
                workspace=self._workspace,
                progress=self._progress,
                as_text=source.settled_columns,
            )
        return self._pulled[key]

    def today(self, as_of: date) -> Table:
        """The rows to score."""
        return self._made(self.version.lineage, as_of, with_outcome=False)[0]

    def training_table(self, as_of: date) -> tuple[Table, Lineage]:
        """All the original columns, over the longer span that ends before `as_of`."""
        lineage = self.version.lineage.model_copy(update={"dataset_id": new_id("ds")})
        if lineage.recipe:
            return self._made(lineage, as_of, with_outcome=True)
        table, read = self._made(self.version.lineage, as_of, with_outcome=True)
        model = self.version.model
        if isinstance(model, EquationModel) and table.find(model.study.date_column or ""):
            later = table.dates(model.study.date_column or "").values >= day_number(as_of)
            table = table.take(~later) if np.any(later) else table
        return table, read.model_copy(update={"dataset_id": lineage.dataset_id})

    def _made(self, lineage: Lineage, as_of: date, *, with_outcome: bool) -> tuple[Table, Lineage]:
        """With the lineage that it has today."""
        sources = {each.trained.dataset_id: each for each in self.all}
        if lineage.recipe is None:
            table, pull = self.read(source := sources[lineage.dataset_id]), source.pull
            now: dict[str, object] = {"pull": pull and Pulled(**pull.model_dump(mode="json"))}
        else:
            made = {
                dataset_id: self._made(each, as_of, with_outcome=with_outcome)
                for dataset_id, each in lineage.sources.items()
                if each.recipe or dataset_id in sources
            }
            if with_outcome and made.keys() != lineage.sources.keys():
                finding = "The outcomes came from a file, which has been deleted."
                remedy = "Say in `sources.outcome` where they are to be read."
                raise Problem("source_unknown", finding, remedy=remedy)
            table, recipe = replay(
                lineage.recipe,
                {dataset_id: table for dataset_id, (table, _) in made.items()},
                as_of=as_of,
                with_outcome=with_outcome,
                dataset_id=lineage.dataset_id,
                limits=read_limits(self._runtime.settings),
                memory=self._runtime.settings.max_combining_memory,
                progress=self._progress,
            )
            now = {"recipe": recipe, "sources": {i: each for i, (_, each) in made.items()}}
        now |= {"rows": table.rows, "filled": filled_rows(table.rows, table.columns)}
        return table, lineage.model_copy(update=now)
