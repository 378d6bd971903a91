"""Which files fit a job, and which is the likeliest. Only names and origins are read."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TypeAlias

from app.api.datasets.lineage import Lineage
from app.api.datasets.service import list_datasets
from app.api.datasets.tables import Dataset
from app.api.models.stored import LoadedVersion
from app.console.forms.fields import Option
from app.console.wording import moment_among
from app.engine.decisions.campaigns.figures import CampaignOutcome
from app.engine.explaining.number_formats import counted
from app.engine.tables.values import name_key
from app.platform.paging import Paging
from app.platform.runtime import Runtime

# Nobody picks from a longer list.
_MOST_FILES = 200
# The next export of a table may have lost a few columns, and gained more. Another shares fewer.
_SHARE_KEPT, _SHARE_KNOWN = 0.8, 0.5
# Files that belong together are uploaded in one sitting, in any order.
_ONE_SITTING = timedelta(hours=1)
_STILL_OPEN = {"open", "blank_outcome", "immature"}

# Successive exports repeat their names, so each is folded once.
_key = lru_cache(maxsize=2**14)(name_key)

# Of a file, and of the job's own if that is still there. 0 is for one that is never preselected.
Likelihood: TypeAlias = Callable[[Dataset, Dataset | None], int]


@dataclass(frozen=True)
class Need:
    """A file fits if it has all of `columns`, values in all of `filled`, and one of `any_of`.

    `own` is the file that the job was last done on. It is the only one that may be a campaign's
    results, since nobody contacts or combines those again.
    """

    columns: Collection[str] = ()
    filled: Collection[str] = ()
    any_of: Collection[str] = ()
    own: str | None = None
    but_not: str | None = None
    likelihood: Likelihood = lambda _file, _own: 0

    def is_met_by(self, file: Dataset) -> bool:
        if file.id == self.but_not or (file.results_of and file.id != self.own):
            return False
        if not (self.columns or self.filled or self.any_of):
            return True
        present = _keys(file.column_names)
        return (
            present >= _keys([*self.columns, *self.filled])
            and _keys(file.empty_columns).isdisjoint(_keys(self.filled))
            and not (self.any_of and present.isdisjoint(_keys(self.any_of)))
        )

    def since(self, promised_at: datetime) -> "Need":
        """What came of a promise is hardly in a file that was here before it."""

        def likelihood(file: Dataset, own: Dataset | None) -> int:
            return self.likelihood(file, own) if file.created_at > promised_at else 0

        return replace(self, likelihood=likelihood)

    def likeliest(self, files: Sequence[Dataset]) -> str | None:
        """Of files that fit. Among equals, the newest."""
        own = next((each for each in files if each.id == self.own), None)
        ranked = [(self.likelihood(each, own), each.created_at, each.id) for each in files]
        likelihood, _, best = max(ranked, default=(0, None, None))
        return best if likelihood else None


def fitting(runtime: Runtime, need: Need) -> list[Dataset]:
    """Newest first. The job's own file is among them however old it is."""
    files, _ = list_datasets(runtime, paging=Paging(limit=_MOST_FILES), profiles=False)
    if need.own and all(each.id != need.own for each in files):
        files += list_datasets(runtime, paging=Paging(), profiles=False, only=need.own)[0]
    return list(filter(need.is_met_by, files))


def as_options(files: Sequence[Dataset]) -> list[Option]:
    return [
        Option(each.id, f"{each.name} ({counted(each.rows, 'row')}, {moment_among(each, files)})")
        for each in files
    ]


def has_values(file: Dataset, column: str | None) -> bool:
    return _key(column or "") in _keys(file.column_names) - _keys(file.empty_columns)


def has_open_leads(version: LoadedVersion) -> bool:
    """In its own file."""
    return any(each.reason in _STILL_OPEN for each in version.figures.rows_left_out)


def to_score(version: LoadedVersion) -> Need:
    """Leads that still wait for their outcome are the likeliest.

    Where all the leads of the history were settled, so are those of its next export.
    """
    exports_hold_waiting = has_open_leads(version) or version.figures.meaning == "churn"

    def likelihood(file: Dataset, own: Dataset | None) -> int:
        if file is own:
            return 3 if has_open_leads(version) else 1
        if has_values(file, version.request.target):
            return (4 if exports_hold_waiting else 3) if _is_newer(file, own) else 0
        return 4 if _is_newer(file, own, within=_ONE_SITTING) else 2

    return Need(columns=version.columns, own=version.request.dataset_id, likelihood=likelihood)


def to_apply(version: LoadedVersion, *, also: Iterable[str | None] = ()) -> Need:
    """For a job on the whole of a table, such as all customers: its newest export is likeliest."""
    return Need(
        columns=[*version.columns, *filter(None, also)],
        own=version.request.dataset_id,
        likelihood=_newest_export_of(version.lineage),
    )


def to_judge(version: LoadedVersion, *, with_outcomes: bool) -> Need:
    """A comparison needs outcomes, and can refit on the version's own file. A check cannot."""
    target, own = version.request.target, version.request.dataset_id

    def likelihood(file: Dataset, own: Dataset | None) -> int:
        return _is_newer(file, own, within=_ONE_SITTING) * (1 + has_values(file, target))

    if with_outcomes:
        return Need(columns=version.columns, filled=[target], own=own, likelihood=likelihood)
    return Need(columns=version.columns, but_not=own, likelihood=likelihood)


def to_train_like(version: LoadedVersion) -> Need:
    request = version.request
    needed = [request.target, request.treatment_column, request.tenure_column]
    if version.model.reads_orders:
        log = version.model.purchases()
        needed = [log.id_column, log.date_column]
    return Need(
        filled=list(filter(None, needed)),
        any_of=version.columns,
        own=request.dataset_id,
        likelihood=_newest_export_of(version.lineage),
    )


def of_outcomes(known: CampaignOutcome | None) -> Need:
    """Its columns can be chosen, so any file may do. A likely one has the id or the outcome."""

    def likelihood(file: Dataset, _own: Dataset | None) -> int:
        return has_values(file, known.id_column) + has_values(file, known.column) if known else 1

    return Need(likelihood=likelihood)


def to_replace(source: Lineage) -> Need:
    """A newer export of one of the tables that were combined."""
    likelihood = _newest_export_of(source)
    return Need(any_of=list(source.filled), own=source.dataset_id, likelihood=likelihood)


def _newest_export_of(table: Lineage) -> Likelihood:
    columns = _keys(table.filled)

    def likelihood(file: Dataset, own: Dataset | None) -> int:
        if file is own:
            return 1
        if bool(file.recipe) != bool(table.recipe):
            return 0  # What was combined from a table has its columns, and is not its successor.
        its_own = _keys(file.column_names)
        shared = len(columns & its_own)
        # Combined for today's leads, a table lacks all the columns of its outcome.
        is_rebuilt = bool(file.recipe and file.recipe.get("like") == table.dataset_id)
        is_alike = shared >= max(_SHARE_KEPT * len(columns), _SHARE_KNOWN * len(its_own))
        return int((is_rebuilt or is_alike) and _is_newer(file, own))

    return likelihood


def _is_newer(file: Dataset, own: Dataset | None, within: timedelta = timedelta()) -> bool:
    return own is None or file.created_at + within > own.created_at


def _keys(names: Iterable[str]) -> set[str]:
    return set(map(_key, names))
