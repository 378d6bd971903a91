"""Which rows belong together: the leads of one account, or the rows of one lead."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from app.engine.features.encodings import RARE_BELOW_ROWS
from app.engine.features.frame import Frame
from app.engine.features.terms import columns_of
from app.engine.roles.names import is_account, is_id, is_lead, is_own_output
from app.engine.scorecard.messages import listed
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.clusters import design_effects, intraclass_correlation
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Column, Table
from app.engine.training.columns import ChosenColumns, Reason
from app.engine.training.history import History
from app.engine.training.outcome_type import OutcomeType
from app.engine.training.sample import Sample
from app.engine.training.specification import Specification
from app.engine.training.study.pilot import Pilot
from app.engine.training.study.shared_attributes import find_shared_attributes
from app.errors import Problem

# Each fold needs a couple of groups.
_FEWEST_GROUPS = 10
# With fewer rows in company, a column is an id with a few repeats, and copies are handled as such.
_LEAST_SHARE = 0.2
# A value with more rows is a level to learn from, such as an owner or a product, unless its column
# is named as an account or new leads bring new values.
_LARGEST_UNNAMED = 30
# A value that so many rows share, such as 0 or "private", stands for no account.
_PLACEHOLDER_SHARE = 0.3
# A column is a group's attribute if it makes up this much of the way from chance to full agreement.
_DETERMINED = 0.9
# So many pairs of rows show that, and so many ids show whether new leads have known ones.
_COMPARED_ROWS = 5000
# A lead's rows have one outcome, apart from typos.
_ONE_OUTCOME = 0.95
# Groups that nothing names must show in the outcomes beyond chance, and this much if they were
# pieced together from several columns.
_LEAST_CORRELATION = 0.15
_BEYOND_CHANCE = 4.0


@dataclass(frozen=True)
class Groups:
    """Each row's group, named by its first row.

    `one_lead` says that a group is a single lead. `certain` groups were named as such, by the user
    or by their column; others count only if their outcomes go together.
    """

    first_rows: Integers
    column: str | None
    one_lead: bool = False
    certain: bool = False

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.first_rows == np.arange(len(self.first_rows))))

    @property
    def sizes(self) -> Integers:
        return np.bincount(self.first_rows)[self.first_rows]


def find_group_column(
    history: History, spec: Specification, choice: ChosenColumns, new_leads: Table | None
) -> Groups | None:
    if spec.group_column is None:
        candidates = _candidates(history, spec, choice, new_leads) + _snapshots(history)
        return min(candidates, key=lambda each: (not each.certain, each.count), default=None)
    if not spec.group_column:
        return next(iter(_snapshots(history)), None)
    found = _by_column(history, spec.group_column, choice, certain=True)
    if found.count < _FEWEST_GROUPS:
        raise Problem(
            "too_few_groups",
            f"'{spec.group_column}' has {found.count} values, and a test on unseen accounts needs "
            f"{_FEWEST_GROUPS}.",
            remedy="Set `group_column` to another column, or to false.",
            fields=["group_column"],
            column=spec.group_column,
        )
    return found


def set_group_column_aside(groups: Groups, spec: Specification, choice: ChosenColumns) -> None:
    """A group's name says nothing about a new one, so it is a feature only if the user asks."""
    column = groups.column or ""
    if groups.one_lead:
        why = Reason("repeated_lead", "It is the lead's id, and the file has many rows for a lead.")
        choice.id_column = spec.id_column or column
    else:
        why = Reason("account", "It names the account, which says nothing about a new one.")
        if choice.id_column == column:
            choice.id_column = spec.id_column
    if column in choice.open_to_doubt or any(each.column == column for each in choice.left_out):
        choice.left_out = [each for each in choice.left_out if each.column != column]
        choice.leave_out(column, *why)


def with_accounts(
    sample: Sample,
    named: Groups | None,
    history: History,
    spec: Specification,
    outcome: OutcomeType,
    pilot: Pilot,
) -> Sample | None:
    """The sample with its rows grouped, or None if they all stand alone."""
    if named and named.one_lead:
        history.study.group_column = named.column
        why = "It names the lead, whose rows all have one outcome."
        history.propose("account", named.column or "", why, certain=True, field="group_column")
        message = (
            f"The file has many rows for each lead: {sample.frame.rows:,} for the {named.count:,} "
            f"values of '{named.column}'. A lead's rows count once in all, and are tested together."
        )
        history.find("many_rows_per_lead", message, named.column)
        counts = sample.counts / named.sizes
        return replace(sample, groups=named.first_rows, counts=counts, clustered=True)
    if named and is_snapshot_id(history, named.column):
        groups, how = named, f"The rows are those of {named.count:,} leads, at several cut-offs"
    elif named:
        groups, how = named, f"'{named.column}' puts the leads in {named.count:,} accounts"
    elif spec.group_column is False or spec.weight_column:
        return None
    elif key := find_shared_attributes(sample.frame, _attributes(pilot.choice, history)):
        groups = Groups(_first_rows(key.keys), None)
        how = f"The leads fall in {groups.count:,} groups that share {listed(key.columns)}"
    else:
        return None
    centre, unit = outcome.centre_and_unit(sample.outcomes)
    scaled = replace(sample.unweighted(), outcomes=(sample.outcomes - centre) / unit)
    residuals = scaled.outcomes - outcome.link.mean(pilot.scores(scaled, outcome.link))
    correlation, z = intraclass_correlation(residuals, sample.counts, groups.first_rows)
    least = 0.0 if named else _LEAST_CORRELATION
    if not groups.certain and (correlation < least or z < _BEYOND_CHANCE):
        return None
    copies = design_effects(correlation, sample.counts, groups.first_rows)
    if named and history.lead_rows is not None:
        # A lead's rows end with its win, so weights by their number would favour the winners.
        # Dead leads have the most rows and next to no residual, so they repeat nothing that counts.
        copies = np.full(len(copies), np.average(copies, weights=sample.counts * residuals**2))
    message = (
        f"{how}. Within one, outcomes have a correlation of {correlation:.2f}, so they tell as "
        f"much as {(sample.counts / copies).sum():,.0f} separate leads. The model is tested on "
        "groups that it has not seen."
    )
    history.study.group_column = groups.column
    history.study.design_effect = float(np.average(copies, weights=sample.counts))
    history.study.account_size = float(groups.sizes.mean())
    history.find("accounts", message, groups.column)
    if groups.column:
        why = "Its name says so." if groups.certain else "Rows that share a value of it are alike."
        if is_snapshot_id(history, groups.column):
            why = "It names the lead, which has a row at each cut-off."
        history.propose("account", groups.column, why, certain=groups.certain, field="group_column")
    return replace(sample, groups=groups.first_rows, copies=copies, clustered=True)


def _attributes(choice: ChosenColumns, history: History) -> list[str]:
    """A log's counts agree with each other by their nature, as the words of a title do."""
    measured = history.table.origin.measured if history.table.origin else []
    names = columns_of(choice.terms)
    return [name for name in names if name not in measured and not choice.sources[name].trait]


def determines(keys: Integers, values: Floats | Integers) -> bool:
    """Whether rows with the same key have the same value, far beyond what any two rows do."""
    order = np.argsort(keys, kind="stable")
    same = np.flatnonzero(np.diff(keys[order]) == 0)
    same = same[:: 1 + len(same) // _COMPARED_ROWS]
    if len(same) < _FEWEST_GROUPS:
        return False
    first, second = (values[order[each]].astype(float).view(np.int64) for each in (same, same + 1))
    by_chance = (first == np.random.default_rng(0).permutation(second)).mean()
    varied = (1 - by_chance) * len(same) >= _FEWEST_GROUPS
    return bool(varied and (first == second).mean() - by_chance >= _DETERMINED * (1 - by_chance))


def _candidates(
    history: History, spec: Specification, choice: ChosenColumns, new_leads: Table | None
) -> list[Groups]:
    table, found = history.table, []
    features = Frame(int(history.used.sum()), choice.values).only(columns_of(choice.terms))
    asked_for = set(features.columns) - set(choice.open_to_doubt)
    measured = table.origin.measured if table.origin else []
    for column in table.columns:
        name = column.name
        if is_snapshot_id(history, name):
            continue
        if name in (spec.target, *measured) or not _could_name_groups(column, table.rows):
            continue
        named = is_account(name) or is_lead(name) or name == spec.id_column
        if not named and name in asked_for:
            continue
        passing = named or _brings_new_values(table, new_leads, name)
        if not passing and table.rows > _LARGEST_UNNAMED * column.distinct:
            continue
        groups = _by_column(history, name, choice, certain=named)
        sizes = groups.sizes
        if groups.count < _FEWEST_GROUPS or (sizes > 1).mean() < _LEAST_SHARE:
            continue
        small = np.median(sizes) <= _LARGEST_UNNAMED and not spec.weight_column
        if named or ((passing or small) and _holds_together(groups, features, history)):
            found.append(groups)
    return found


def _snapshots(history: History) -> list[Groups]:
    """In a combined table, a lead's rows at several cut-offs."""
    if (origin := history.table.origin) is None or history.lead_rows is None:
        return []
    groups = Groups(history.lead_rows, origin.id_column, certain=True)
    return [groups] if groups.count >= _FEWEST_GROUPS else []


def find_snapshots(history: History) -> Floats:
    """Settles `lead_rows`, and gives counts by which a lead's rows of one outcome are one."""
    origin, counts = history.table.origin, history.counts[history.used]
    if origin is None or origin.as_of_column is None:
        return counts
    ids = read_ids(history.table, origin.id_column).filter(history.used)
    first_rows = _first_rows(ids.rank("dense").cast(pl.Int64).fill_null(-1).to_numpy())
    if (first_rows != np.arange(len(ids))).any():
        history.lead_rows = first_rows
    alike = 2 * first_rows + (history.outcomes[history.used] > 0)
    return counts / np.bincount(alike)[alike]


def is_snapshot_id(history: History, column: str | None) -> bool:
    origin = history.table.origin
    return bool(origin and origin.as_of_column and column == origin.id_column)


def _could_name_groups(column: Column, rows: int) -> bool:
    is_label = column.type in ("category", "text") or (
        column.type == "number" and (is_id(column.name) or is_account(column.name))
    )
    repeats = rows - column.missing - column.distinct
    enough = column.distinct >= _FEWEST_GROUPS and repeats >= _LEAST_SHARE / 2 * rows
    return is_label and enough and not is_own_output(column.name)


def _holds_together(groups: Groups, features: Frame, history: History) -> bool:
    """Whether its rows share another column, or an outcome that no coefficient could learn."""
    others = [name for name in features.columns if name != groups.column]
    if any(determines(groups.first_rows, features.raw(name)) for name in others):
        return True
    outcomes, counts = history.outcomes[history.used], history.counts[history.used]
    residuals = (outcomes - outcomes.mean()) / (outcomes.std() or 1)
    correlation, z = intraclass_correlation(residuals, counts, groups.first_rows)
    small = np.median(groups.sizes) < 2 * RARE_BELOW_ROWS
    return bool(small and correlation >= _LEAST_CORRELATION and z >= _BEYOND_CHANCE)


def _brings_new_values(table: Table, new_leads: Table | None, name: str) -> bool:
    if new_leads is None or not new_leads.find(name):
        return False
    waiting = read_ids(new_leads.slice(0, _COMPARED_ROWS), name, refuse_rounded=False).drop_nulls()
    known = waiting.is_in(read_ids(table, name, refuse_rounded=False).unique().implode())
    return len(waiting) > 0 and known.sum() < len(waiting) / 2


def _by_column(history: History, name: str, choice: ChosenColumns, *, certain: bool) -> Groups:
    ids = read_ids(history.table, name, refuse_rounded=False).filter(history.used)
    if not is_id(name):
        ids = ids.str.to_lowercase()
    keys = ids.rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()
    sizes = np.bincount(keys + 1)
    if np.count_nonzero(sizes) >= _FEWEST_GROUPS:
        keys = np.where(sizes[keys + 1] > _PLACEHOLDER_SHARE * len(keys), -1, keys)
    if (leads := history.lead_rows) is not None:
        # A lead's snapshots stay together, though its account is blank or has changed.
        keys = np.where(keys[leads] < 0, keys.max() + 1 + leads, keys[leads])
    first_rows, outcomes = _first_rows(keys), history.outcomes[history.used]
    repeats = first_rows != np.arange(len(keys))
    alike = (outcomes == outcomes[first_rows])[repeats].sum() >= _ONE_OUTCOME * repeats.sum()
    of_leads = not is_account(name) and (is_lead(name) or name == choice.id_column)
    # At each cut-off a lead has other features and another chance, so no row is a copy.
    of_leads &= not is_snapshot_id(history, name)
    return Groups(
        first_rows, name, one_lead=bool(of_leads and repeats.any() and alike), certain=certain
    )


def _first_rows(keys: Integers) -> Integers:
    """A row with the key −1 stands alone."""
    _, firsts, kind = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys < 0, np.arange(len(keys)), firsts[kind])
