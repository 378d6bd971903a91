"""Training the live version's request on today's outcomes, and promoting a better result.

No data set is stored, and no challenger that has lost.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy.orm import Session

from app.api.datasets.erased import erased_leads
from app.api.datasets.lineage import Lineage
from app.api.models.checking.traces import store_trace, with_its_trace
from app.api.models.references import find_version
from app.api.models.schemas import TrainRequest
from app.api.models.service import train_on
from app.api.models.stored import LoadedVersion
from app.api.models.succession import as_settled, kept_out
from app.api.models.tables import NamedModel, Version
from app.api.models.versions import add_trained, make_live
from app.api.syncs.binding import Binding
from app.api.syncs.catalogue import Catalogue
from app.api.syncs.connectors.base import Lead
from app.api.syncs.crm_batches import Meter, read_all
from app.api.syncs.planning import bind, load_scoring_version
from app.api.syncs.retraining_verdict import Retraining, judged, stopped
from app.api.syncs.schemas import SyncSettings
from app.api.syncs.sources import Sources
from app.engine.decisions.buyer_challenge import challenge_on_orders
from app.engine.decisions.challenge import Challenge, challenge
from app.engine.decisions.unseen import Novelty, lead_days, novelty, trace_of
from app.engine.decisions.version import Trace, TrainedVersion
from app.engine.families.family import Trained
from app.engine.features.terms import columns_of, parse_term
from app.engine.tables.calendar_text import SECONDS_A_DAY
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.errors import Problem
from app.platform.db import new_id
from app.platform.runtime import Runtime

CREATED = "leadlift_created"  # A column named like this is never taken for a feature.
# A column that was left out for one of these may be of use with more rows, or in another market.
_WORTH_ANOTHER_TRY = ("no_effect", "constant", "redundant")

# Stores the verdict in the transaction that promotes, so that neither comes twice.
Recording = Callable[[Retraining], AbstractContextManager[Session]]


@dataclass(frozen=True)
class _Contest:
    """With what a winner is stored with."""

    found: Challenge
    verdict: Retraining
    request: TrainRequest
    lineage: Lineage
    trace: Trace | None = None


def retrain_on_lineage(
    runtime: Runtime,
    *,
    live: LoadedVersion,
    sources: Sources,
    as_of: date,
    heartbeat: Callable[[], None],
    recording: Recording,
) -> None:
    """On the live version's lineage, replayed up to `as_of`."""

    def hold() -> _Contest:
        table, lineage = sources.training_table(as_of)
        if live.model.reads_orders:
            return _on_orders(runtime, live, table, lineage, as_of, heartbeat)
        champion = with_its_trace(runtime, live)
        known = set(map(name_key, [*champion.model.other_columns, *live.figures.features]))
        # Nobody has vouched for a column that the source has gained since.
        added = [column.name for column in table.columns if name_key(column.name) not in known]
        new, request = novelty(champion, table), as_settled(live, table, also_without=added)
        return _on_leads(runtime, live, champion, table, lineage, request, new, heartbeat)

    _settle(runtime, live, hold, recording)


def retrain(
    runtime: Runtime,
    catalogue: Catalogue,
    settings: SyncSettings,
    meter: Meter,
    recording: Recording,
) -> None:
    """For a model of an uploaded export, whose columns are bound to a CRM's fields."""
    live, id_field = load_scoring_version(runtime, settings.model), catalogue.connector.id_field

    def hold() -> _Contest:
        champion, binding = with_its_trace(runtime, live), bind(catalogue, live, settings)
        offered = _bind_for_training(live, binding)
        table = _pull(runtime, binding, meter, live.name)
        # Columns that were pulled only to filter or weigh must not slip in as features.
        others = binding.fields.keys() - {*offered, champion.model.target}
        unwanted = [id_field, *(others if live.request.features is None else ())]
        request = as_settled(live, table, also_without=unwanted)
        request.id_column = champion.model.id_column or id_field
        new = _new_in_the_crm(runtime, live, champion, table, id_field)
        name = f"{live.name}: {catalogue.connector.title}"
        lineage = Lineage(dataset_id=new_id("ds"), name=name, rows=table.rows)
        return _on_leads(runtime, live, champion, table, lineage, request, new, meter.beat)

    _settle(runtime, live, hold, recording)


def _settle(
    runtime: Runtime, live: LoadedVersion, hold: Callable[[], _Contest], recording: Recording
) -> None:
    """Whatever the data keeps training from doing is said, and the run goes on."""
    try:
        contest = hold()
    except Problem as problem:
        if problem.status != 422:
            raise
        with recording(stopped(problem, live.name)):
            return
    verdict, winner = contest.verdict, contest.found.winner
    with recording(verdict) as session:
        if winner is None:
            return
        request = contest.request.model_copy(update={"dataset_id": contest.lineage.dataset_id})
        verdict.version = add_trained(
            runtime, session, request=request, trained=winner, lineage=contest.lineage
        )
        if contest.trace:
            stored = find_version(session, f"{live.name}@{verdict.version}")
            store_trace(session, stored.id, contest.trace)
        named = session.get_one(NamedModel, live.name)
        if named.live_version == live.version:
            why = f"A sync retrained it, and it did better on {verdict.compared_on:,} unseen rows."
            make_live(runtime, session, named, verdict.version, why)
            verdict.message += f" Version {verdict.version} is now live."
        else:
            verdict.promoted, verdict.code = False, "superseded"
            verdict.message += " Another version went live meanwhile, and stays."


def _on_leads(
    runtime: Runtime,
    live: LoadedVersion,
    champion: TrainedVersion,
    table: Table,
    lineage: Lineage,
    request: TrainRequest,
    new: Novelty,
    heartbeat: Callable[[], None],
) -> _Contest:
    request = request.model_copy(update={"as_of": None, "new_dataset_id": None})
    spec, model = request.with_exact_names(table), champion.model

    def train(rows: Table, leaks: Sequence[str]) -> Trained[Any]:
        without = spec.model_copy(update={"exclude": [*spec.exclude, *leaks]})
        return train_on(runtime, rows, without, lambda _: heartbeat())

    days = table.dates(CREATED).values if table.find(CREATED) else lead_days(model, table)
    found = challenge(champion, table, spec, new=new, days=days, train=train)
    is_amount = "amount" in model.outputs
    verdict = judged(found, live.version, model.words.one, is_amount=is_amount, known=new.known)
    if found.winner is None:
        return _Contest(found, verdict, request, lineage)
    winner = found.winner.model
    trace = trace_of(winner, winner.read_history(table, winner.as_studied(table, spec)))
    # What the user excluded stays so, even if this source does not have it.
    request.exclude = list(dict.fromkeys([*kept_out(live), *found.leaks]))
    return _Contest(found, verdict, request, lineage, trace)


def _on_orders(
    runtime: Runtime,
    live: LoadedVersion,
    table: Table,
    lineage: Lineage,
    as_of: date,
    heartbeat: Callable[[], None],
) -> _Contest:
    def until(day: date | None) -> TrainRequest:
        return live.request.model_copy(update={"as_of": day})

    assert live.figures.as_of
    found = challenge_on_orders(
        live.model.purchases(),
        table,
        learnt_until=live.figures.as_of,
        as_of=as_of,
        train=lambda day: train_on(runtime, table, until(day), lambda _: heartbeat()),
    )
    verdict = judged(found, live.version, "customer", is_amount=True)
    return _Contest(found, verdict, until(None), lineage)


def _bind_for_training(live: LoadedVersion, binding: Binding) -> set[str]:
    """Binds the further columns that the request needs, and gives those that may be features."""
    spec, model = live.request, live.scorecard
    spelt = {name_key(name): name for name in (*model.other_columns, *binding.fields)}

    def exact(name: str) -> str:
        return spelt.get(name_key(name), name)

    offered = {source.name for source in model.fields}
    for each in live.figures.left_out:
        if each.reason in _WORTH_ANOTHER_TRY and binding.has(each.column):
            with suppress(Problem):  # It changes whenever a score is written.
                binding.require_feature(each.column)
                offered.add(each.column)
    named = columns_of([parse_term(term, set(spelt.values()), exact) for term in spec.named_terms])
    needed = [*named, *(condition.column for condition in spec.where), *(spec.strata or ())]
    needed += [name for field, name in spec if field.endswith("_column") and field != "id_column"]
    found = (model.study.date_column, model.study.close_column, model.study.group_column)
    needed += [name for name in found if name and binding.has(name)]
    needed += [spec.second_stage.target] if spec.second_stage else []
    binding.require(model.target, *(exact(name) for name in needed if name))
    return offered | set(map(exact, named))


def _pull(runtime: Runtime, binding: Binding, meter: Meter, name: str) -> Table:
    connector = binding.catalogue.connector
    id_column = binding.model.id_column or connector.id_field

    def record(lead: Lead) -> Lead:
        record = binding.record(lead) | {CREATED: lead[connector.created_field]}
        if name_key(id_column) != name_key(connector.id_field):
            record.setdefault(id_column, connector.lead_id(lead))
        return record

    def convert(leads: list[Lead]) -> list[Lead]:
        erased = erased_leads(runtime, name, list(map(connector.lead_id, leads)))
        return [record(lead) for lead in leads if connector.lead_id(lead) not in erased]

    fields = [*binding.field_names, connector.created_field]
    return read_all(runtime, connector, fields, convert=convert, meter=meter)


def _new_in_the_crm(
    runtime: Runtime, live: LoadedVersion, champion: TrainedVersion, table: Table, id_field: str
) -> Novelty:
    """An export may not hold the CRM's ids, so a lead that it lacks need not be new.

    One is new if it was created since, or if the export shows it as still open.
    """
    if champion.trace:
        return novelty(champion, table)
    with runtime.database.read() as session:
        trained_at: datetime = session.get_one(Version, live.id).created_at
    later = table.dates(CREATED).values * SECONDS_A_DAY > trained_at.timestamp()
    if (past := champion.past()) and past.table.find(id_field):
        exported = table.text(id_field).is_in(past.table.text(id_field).implode()).to_numpy()
        later |= exported & novelty(champion, table).unseen
    return Novelty(later, later)
