"""Two versions of one model, judged on the same rows, which neither has seen.

A version that has learnt from them all is stood in for by a refit of its request without them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from app.engine.decisions.evaluation import leave_out_seen
from app.engine.decisions.head_to_head import FEWEST_EVENTS, Fold, HeadToHead, Referee
from app.engine.decisions.refitting import HALVES, lead_keys
from app.engine.decisions.unseen import lead_days, novelty
from app.engine.decisions.version import TrainedVersion
from app.engine.families.equation_model import EquationModel
from app.engine.roles.coding import answer_key
from app.engine.scorecard.table_scores import read_leads
from app.engine.tables.filters import check_values
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.engine.training.columns import ChosenColumns
from app.engine.training.figures import RowsLeftOut
from app.engine.training.history import History
from app.engine.training.screening import Screen
from app.engine.training.specification import Specification
from app.engine.training.study.late_columns import WaitingLeads
from app.engine.training.study.sales_cycle import count_stale_leads, leave_out_unripe
from app.errors import Note, Problem, note

# With more folds each refit is nearer to its version, and the wait is longer.
_FOLDS = 4
# Once so many events have been judged, further folds would only find gaps too small to matter.
_ENOUGH_EVENTS = 2500

Method: TypeAlias = Literal["as_trained", "first_refitted", "second_refitted", "both_refitted"]
# Trains the request of the first version (0) or the second (1) on these rows.
Refit: TypeAlias = Callable[[int, Table], EquationModel]


@dataclass(frozen=True)
class Compared:
    result: HeadToHead
    method: Method
    rows_left_out: list[RowsLeftOut]
    notes: list[Note]


def read_test(models: Sequence[EquationModel], table: Table, spec: Specification) -> History:
    """The rows whose outcome is settled. `spec` says which count and what they weigh."""
    test = models[0].read_history(table, models[0].as_studied(table, spec))
    for model in models:
        count_stale_leads(test, model.study)
    for model in models:
        leave_out_unripe(test, model.study)
    return test


def compare(versions: Sequence[TrainedVersion], table: Table, spec: Specification) -> Compared:
    """As they were trained, on the rows that are new to both."""
    first, second = models = [version.model for version in versions]
    require_alike(first, second)
    notes, test = check_values(table, spec.where), read_test(models, table, spec)
    for version in versions:
        leave_out_seen(test, version, notes)
    referee = Referee(test, first, lead_keys(models, [table])[0])
    referee.admit(*models)
    referee.require_enough(test.used)
    result = referee.judge([Fold(first, second, test.used)])
    return Compared(result, "as_trained", test.left_out, notes)


def compare_by_refits(
    versions: Sequence[TrainedVersion], table: Table, spec: Specification, refit: Refit
) -> Compared:
    """For a table with too few rows that are new to both."""
    contest = _Contest(versions, table, spec, refit)
    referee, test = contest.referee, contest.referee.test
    method, folds = contest.with_one_refitted() or contest.with_both_refitted()
    referee.admit(*(model for fold in folds for model in (fold.first, fold.second)))
    judged = np.logical_or.reduce([fold.rows for fold in folds])
    test.leave_out(~judged, "seen_in_training", "a version, or its refit, learnt from them")
    referee.require_enough(judged)
    days = np.fmax(*(lead_days(version.model, table) for version in versions))
    looks = referee.looks(judged, days)
    results = [referee.judge(folds, span, len(looks)) for span in looks]
    winner = next((each.winner for each in results if each.is_clear), None)
    # The first span that is clear may be so by luck, so the figures are of the longest that agrees.
    shown = max(look for look, each in enumerate(results) if each.winner == winner)
    test.leave_out(~looks[shown], "older", "only the newer leads show this gap")
    return Compared(results[shown], method, test.left_out, contest.notes)


class _Contest:
    """Refits as little as it takes to have rows that neither side has seen."""

    def __init__(
        self, versions: Sequence[TrainedVersion], table: Table, spec: Specification, refit: Refit
    ) -> None:
        self._versions, self._table, self._refit = versions, table, refit
        self._models = models = [version.model for version in versions]
        pasts = enumerate(version.past() for version in versions)
        self._own = {side: past.table for side, past in pasts if past}
        self._keys, *keys = lead_keys(models, [table, *self._own.values()])
        self._own_keys = dict(zip(self._own, keys, strict=True))
        self.referee = Referee(read_test(models, table, spec), models[0], self._keys)
        self.referee.admit(*models)
        self.notes = check_values(table, spec.where)

    def with_one_refitted(self) -> tuple[Method, list[Fold]] | None:
        """Half of the leads that are new to one version stay in the other's refit."""
        for side, own in self._own.items():
            other = self._versions[1 - side]
            new = novelty(other, self._table)
            judged = new.unseen & (self._keys % HALVES == 0)
            if not new.known or self.referee.events(judged) < FEWEST_EVENTS:
                continue
            held = novelty(other, own).later & (self._own_keys[side] % HALVES == 0)
            refitted = self._refit(side, own.take(~held))
            if side == 0:
                return "first_refitted", [Fold(refitted, other.model, judged)]
            return "second_refitted", [Fold(other.model, refitted, judged)]
        return None

    def with_both_refitted(self) -> tuple[Method, list[Fold]]:
        """Cross-validation of both requests on the same folds, each on its own data."""
        self.referee.require_enough(self.referee.test.used)
        if len(self._own) < len(self._versions):
            raise Problem(
                "training_data_missing",
                "Too few of these leads are new to both versions, and the data that one of them "
                "learnt from is not stored, so it cannot be refitted without them. Compare them on "
                "leads that have closed since.",
            )
        folds: list[Fold] = []
        for fold in range(_FOLDS):
            first, second = (
                self._refit(side, own.take(self._own_keys[side] % _FOLDS != fold))
                for side, own in self._own.items()
            )
            folds.append(Fold(first, second, self._keys % _FOLDS == fold))
            if self.referee.events(self._keys % _FOLDS <= fold) >= _ENOUGH_EVENTS:
                break
        return "both_refitted", folds


def unfair_columns(
    winner: TrainedVersion, loser: TrainedVersion, table: Table, spec: Specification, *, older: bool
) -> list[Note]:
    """Columns that only the winner reads, and that may know the outcome.

    Decided leads cannot judge such a column, since it has changed for them too. The witnesses are
    the other version's study, the leak screen, and any waiting leads. If the winner is the `older`
    one, a column that has since been excluded is in doubt as well.
    """
    model, origin = winner.model, table.origin
    names = [name for name in model.sources if not (origin and name in origin.measured)]
    own = [name for name in names if name not in loser.model.sources]
    cleared = {x.get("column") for x in winner.figures.study if x["code"] == "known_on_arrival"}
    suspects = {
        each.column: f"The other version leaves it out. {each.finding or each.message}"
        for each in loser.figures.left_out
        if each.column in own
        and (each.reason == "leakage" or (older and each.reason == "excluded"))
    }
    test = model.read_history(table, model.as_studied(table, spec))
    leads = read_leads(model, table)
    test.leave_out(leads.failed, "not_scored", "a value cannot be read")
    sample = test.sample(leads.frame.take(np.flatnonzero(test.used)))
    suspects = Screen(model.outcome_type).leaks(sample, own) | suspects
    waiting = WaitingLeads(
        sample, test, ChosenColumns(sources=model.sources, open_to_doubt=names), None
    )
    held = waiting.settle(suspects, model.target)
    if "win_chance" in model.outputs:
        test.study.account_size = model.study.account_size
        held |= waiting.changed_by_the_outcome(held)
    return [
        note("leak_suspected", f"'{name}' may be known only after the outcome. {evidence}", name)
        for name, evidence in held.items()
        if name in own and name not in cleared
    ]


def require_alike(first: EquationModel, second: EquationModel) -> None:
    def question(model: EquationModel) -> tuple[object, ...]:
        yes = set(map(answer_key, model.positive))
        return (
            name_key(model.target),
            yes,
            model.words.judged,
            model.outputs,
            model.clock_column,
            model.treatments,
        )

    if question(first) != question(second):
        detail = (
            f"One version predicts {first.predicts}, and the other {second.predicts}. Versions are "
            "compared only if their outcome, tenure and treatments are the same."
        )
        raise Problem("versions_not_comparable", detail)
