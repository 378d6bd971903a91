"""What the score fields of a CRM's records should hold."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import compress
from typing import Any, Protocol

import orjson
import polars as pl

from app.api.models.registry import Registry, load_version
from app.api.models.scoring.open_leads import open_rows
from app.api.models.stored import LoadedVersion
from app.api.syncs.binding import Binding
from app.api.syncs.catalogue import Catalogue
from app.api.syncs.connectors.base import (
    CHANCE_PARTS,
    DECIMALS,
    SCORE_PARTS,
    Connector,
    CrmField,
    Lead,
    Value,
)
from app.api.syncs.lead_filter import LeadFilter
from app.api.syncs.readers import Reader, fields_read
from app.api.syncs.schemas import RunResult, SyncSettings
from app.api.syncs.scoring import Scored, crm_parts, scores_as_of
from app.engine.decisions.drift_watch import DriftWatch
from app.errors import Note, note
from app.platform.runtime import Runtime

SMALLEST = 10.0**-DECIMALS
AMOUNT_DECIMALS = 2  # More would rewrite a record for a fraction of a cent.


def load_scoring_version(runtime: Runtime, reference: str) -> LoadedVersion:
    runtime.cache(Registry).refresh()  # A run may start the moment after a promotion elsewhere.
    return load_version(runtime, reference)


def bind(catalogue: Catalogue, version: LoadedVersion, settings: SyncSettings) -> Binding:
    binding = Binding(
        catalogue, version.scorecard, version.request, settings.field_map, settings.where
    )
    for source in version.scorecard.fields:
        binding.require_feature(source.name)
    binding.require(*filter(binding.has, _clock_columns(version)))
    return binding


def _clock_columns(version: LoadedVersion) -> list[str]:
    """Those that say how long a lead has been open, if that changes its chance."""
    model = version.scorecard
    if pipeline := model.study.pipeline:
        return pipeline.clock.columns
    arrival = model.study.date_column
    return [arrival] if arrival and model.study.sales_cycle and not model.treatments else []


def shown_probability(probability: float) -> float:
    """Rounded for the CRM's field, but never to the certainty that no model has."""
    return round(min(max(float(probability), SMALLEST), 1 - SMALLEST), DECIMALS)


@dataclass
class PlannedWrites:
    """By lead id: the fields that differ, with their old and new values, and scoring's remarks."""

    open_leads: dict[str, Lead]
    scores: dict[str, dict[str, Any]]
    before: dict[str, Lead] = field(default_factory=dict)
    after: dict[str, Lead] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    never_scored: set[str] = field(default_factory=set)


class LeadScores(Protocol):
    """Where a record's scores come from. They rest on its `readers`' fields, and on `basis`.

    With `changes_unseen`, they can change while the record does not.
    """

    parts: list[str]
    readers: list[Reader]
    basis: list[object]
    changes_unseen: bool
    notes: list[Note]

    def of(self, leads: Sequence[Lead]) -> dict[str, dict[str, Any]]:
        """The `leadlift_` columns of those that are open, by id."""

    def sum_up(self, result: RunResult, sample: Sequence[Lead]) -> None:
        """Add what can be said once all are written. `sample` is of the open ones that are new."""


class OwnFields:
    """The model reads each record's own fields."""

    def __init__(
        self,
        catalogue: Catalogue,
        version: LoadedVersion,
        settings: SyncSettings,
        as_of: date,
        watch: DriftWatch,
    ) -> None:
        self._version, self._settings, self._as_of = version, settings, as_of
        self._watch = watch
        self._connector = catalogue.connector
        self._binding = binding = bind(catalogue, version, settings)
        self.parts, self.notes = crm_parts(version), list(binding.notes)
        if binding.has(target := version.scorecard.target):
            binding.require(target)
        elif "amount" not in version.model.outputs:
            finding = (
                f"{self._connector.title} has no field for the outcome '{target}', so won and lost "
                "leads cannot be told from open ones."
            )
            remedy = "Name it in `field_map`, or give `where`."
            self.notes.append(note("outcome_not_in_crm", finding, target, remedy=remedy))
        self.readers, self.changes_unseen = list(binding.readers.values()), False
        self.basis: list[object] = [version.id, binding.field_names]
        if binding.fields.keys() & _clock_columns(version):
            self.basis.append(as_of)

    def of(self, leads: Sequence[Lead]) -> dict[str, dict[str, Any]]:
        binding, target = self._binding, self._version.scorecard.target
        if leads and target in binding.fields:
            is_open = open_rows(
                self._version,
                binding.table(leads, only=[target]),
                score_lost=self._settings.score_lost,
                is_checkbox=binding.fields[target].type == "boolean",
            )
            leads = list(compress(leads, is_open))
        if not leads:
            return {}
        scores = scores_as_of(self._version, binding.table(leads), self._as_of)
        return dict(zip(map(self._connector.lead_id, leads), scores.to_dicts(), strict=True))

    def sum_up(self, result: RunResult, sample: Sequence[Lead]) -> None:
        result.drift = self._watch.reading
        if sample:
            version, leads = self._version, self._binding.table(sample)
            result.drift = self._watch.read_arrivals(
                version.scorecard, version.figures.drivers, leads
            )


class ReadyScores:
    """All were worked out beforehand, from the sources in the model's lineage."""

    def __init__(
        self,
        connector: Connector,
        version: LoadedVersion,
        settings: SyncSettings,
        scored: Scored,
        as_of: date,
    ) -> None:
        self._connector, self._scored = connector, scored
        self._ids = scored.rows.to_series().str.slice(0, connector.short_id_length)
        self.parts = crm_parts(version, valued=settings.valuation is not None)
        self.readers: list[Reader] = []
        self.notes: list[Note] = []
        self.basis: list[object] = [version.id, as_of]
        self.changes_unseen = True

    def of(self, leads: Sequence[Lead]) -> dict[str, dict[str, Any]]:
        connector = self._connector
        in_full = {i[: connector.short_id_length]: i for i in map(connector.lead_id, leads)}
        found = self._ids.is_in(pl.Series(list(in_full), dtype=pl.String).implode())
        rows = self._scored.rows.filter(found).to_dicts()
        return {in_full[i]: row for i, row in zip(self._ids.filter(found), rows, strict=True)}

    def sum_up(self, result: RunResult, sample: Sequence[Lead]) -> None:
        result.drift, scored = self._scored.drift, self._scored.rows
        if (missed := scored.height - (result.read - result.not_open)) > 0:
            finding = (
                f"{missed:,} of the {scored.height:,} scores were not written: no open record in "
                f"{self._connector.title} that passes the filter has that '{scored.columns[0]}'."
            )
            remedy = "If another column holds the CRM's ids, name it in `id_column`."
            result.notes.append(note("not_in_crm", finding, remedy=remedy))


class SyncPlan:
    """Unless it is for a dry run, making a plan creates the score fields that are missing."""

    def __init__(
        self, catalogue: Catalogue, scores: LeadScores, settings: SyncSettings, *, dry_run: bool
    ) -> None:
        self.scores = scores
        self._connector = catalogue.connector
        self._filter = LeadFilter(catalogue, settings.where)
        existing = {
            part: catalogue.score_field(settings.field_prefix, part) for part in scores.parts
        }
        self._score_fields = {
            part: found
            or self._add_field(
                catalogue.score_field_name(settings.field_prefix, part), part, dry_run
            )
            for part, found in existing.items()
        }
        readers = [*scores.readers, *self._filter.readers]
        self.has_new_fields = None in existing.values()
        self.changes_unseen = scores.changes_unseen or any(r.field.untracked for r in readers)
        held = [found.name for found in existing.values() if found]
        self.field_names = list(dict.fromkeys(fields_read(readers) + held))
        # All that a score depends on besides the lead: when it differs, every lead is read again.
        rules = settings.model_dump_json(include={"field_prefix", "where", "score_lost"})
        outside = [reader.rests_on for reader in readers if reader.rests_on]
        basis = orjson.dumps([*scores.basis, rules, *outside])
        self.basis = hashlib.sha256(basis).hexdigest()

    def changes(self, leads: Sequence[Lead]) -> PlannedWrites:
        passing = list(compress(leads, self._filter.passes(leads))) if leads else []
        scores, by_id = self.scores.of(passing), {self._connector.lead_id(i): i for i in passing}
        changes = PlannedWrites({lead_id: by_id[lead_id] for lead_id in scores}, scores)
        for lead_id, score in scores.items():
            if remark := score.get("leadlift_notes"):
                changes.notes[lead_id] = remark
            if error := score.get("leadlift_error"):
                changes.errors[lead_id] = error
            if not (error or by_id[lead_id].get(self._score_fields["version"].name)):
                changes.never_scored.add(lead_id)
            for part, target in self._score_fields.items():
                # No score is better than an outdated one.
                value = None if error else _shown(part, score[f"leadlift_{part}"])
                old = _as_held(by_id[lead_id].get(target.name), target)
                if old != (new := _as_held(value, target)):
                    changes.before.setdefault(lead_id, {})[target.name] = old
                    changes.after.setdefault(lead_id, {})[target.name] = new
        return changes

    def _add_field(self, name: str, part: str, dry_run: bool) -> CrmField:
        connector, kind = self._connector, SCORE_PARTS[part]
        if dry_run and connector.creates_fields:
            return CrmField(name, name, kind, writable=True)
        return connector.create_field(name, kind)


def _shown(part: str, value: Value) -> Value:
    if not isinstance(value, float):
        return value
    if part == "probability":
        return shown_probability(value)
    return round(value, DECIMALS if part in CHANCE_PARTS else AMOUNT_DECIMALS)


def _as_held(value: Value, target: CrmField) -> Value:
    """A value as the field gives it back, so that one already written compares equal."""
    if value is None or value == "":
        return None
    if target.type == "number":
        return float(value)
    text = " ".join(str(value).split())
    units = text.encode("utf-16-le")  # Salesforce counts a length in these.
    if target.length and len(units) > 2 * target.length:
        return units[: 2 * target.length - 2].decode("utf-16-le", "ignore") + "…"
    return text
