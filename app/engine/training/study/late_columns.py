"""Which columns were known when a lead came in. Leads that are still waiting are the witnesses."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from app.engine.features.calendar import day_number
from app.engine.features.frame import Values, read_column
from app.engine.roles.outcomes import names_a_score_of
from app.engine.scorecard.messages import listed
from app.engine.scorecard.spread import learn_spread
from app.engine.stats import measures
from app.engine.stats.arrays import Floats, Mask
from app.engine.stats.held_out import HeldOut
from app.engine.tables.levels import category_keys
from app.engine.tables.table import Levels, Table
from app.engine.training.columns import ChosenColumns
from app.engine.training.findings import Reconciliation
from app.engine.training.history import History
from app.engine.training.leakage import dead_ends
from app.engine.training.sample import Sample
from app.engine.training.study.waiting import (
    FEWEST_WAITING,
    is_narrowed,
    sign_of_late_filling,
    spread_as_one_outcome,
    win_rates,
)
from app.errors import Problem

# So many rows of each side show how a column is spread.
_COMPARED_ROWS = 50_000
# A shift matters if it moves the expected outcome by this share of its standard deviation.
_NOTABLE_SHIFT = 0.05
# A suspect is cleared if each of its states is among the waiting leads about as often as in the
# past: within this factor, for every state that holds this share of either outcome.
_ABOUT_AS_OFTEN = 1.5
_TELLING_SHARE = 0.1
# A state with fewer exceptions than this is all winners, which no gate gives.
_SURE_WIN = 0.95
# A column named as a score of the outcome is one if it ranks so well.
_SCORE_AUC = 0.65


class WaitingLeads:
    """The columns of the new leads, or else of the file's open ones, beside those of the past."""

    def __init__(
        self, sample: Sample, history: History, choice: ChosenColumns, new_leads: Table | None
    ) -> None:
        self._past, self._history, self._choice = sample.at_most(_COMPARED_ROWS), history, choice
        self._absent: list[str] = []
        # Where dead leads are left open, the open ones are those of whoever does not tidy up.
        self._are_typical = bool(new_leads) or _stale(history).sum() < FEWEST_WAITING
        self._witnesses: dict[str, _Witness] = {}
        if (leads := new_leads or _open_leads(history)) is None:
            return
        leads = leads.slice(0, _COMPARED_ROWS)
        for source in choice.sources.values():
            if source.combined_in:
                source.require_in(leads)
        for name in choice.open_to_doubt:
            if leads.find(choice.sources[name].column):
                with suppress(Problem):  # Dates or numbers that read in two ways are no evidence.
                    values = read_column(leads, choice.sources[name])[0]
                    self._witnesses[name] = _Witness(self._past, name, values)
            elif not choice.sources[name].square_of:
                self._absent.append(name)

    def settle(self, suspects: dict[str, str], target: str) -> dict[str, str]:
        """From the screen's `suspects` to the columns that are held back, with the evidence."""
        held, choice = dict(suspects), self._choice
        for name in choice.open_to_doubt:
            if name not in held and (evidence := _scores_the_outcome(self._past, name, target)):
                held[name] = evidence
        held = dict.fromkeys(self._absent, "The waiting leads do not have it.") | held
        narrowed = {name for name, each in self._witnesses.items() if each.is_narrowed} - set(held)
        for name, witness in self._witnesses.items():
            if name not in held:
                if evidence := witness.against(subgroup=bool(narrowed - {name})):
                    held[name] = f"It {evidence}, so it is filled in later."
            elif witness.clears():
                del held[name]
                choice.open_to_doubt = [each for each in choice.open_to_doubt if each != name]
                message = (
                    f"'{name}' says much about the outcome, but the waiting leads have it as the "
                    "past ones did, so it is taken as known on arrival."
                )
                self._history.find("known_on_arrival", message, name)
        return held

    def changed_by_the_outcome(self, held: Collection[str]) -> dict[str, str]:
        """This needs the accounts, since their leads repeat each other's columns."""
        if not self._are_typical:
            return {}
        rest = {name: each for name, each in self._witnesses.items() if name not in held}
        found = spread_as_one_outcome(
            {name: each.spread for name, each in rest.items()},
            {name: each.rates for name, each in rest.items()},
            {name: each.waiting for name, each in rest.items()},
            self._history.study.account_size,
        )
        return {name: f"It {evidence}, so it changes later." for name, evidence in found.items()}

    def reconcile(self, held: Collection[str]) -> None:
        """The picture is of the column whose shift would move the scores most."""
        late = [name for name in self._witnesses if name in held]
        if not (names := late or list(self._witnesses)):
            return
        name = max(names, key=lambda each: abs(self._witnesses[each].shift))
        witness, past = self._witnesses[name], np.array(self._witnesses[name].spread.shares)
        bins = [each for each in np.argsort(witness.rates) if past[each] or witness.now[each]]
        message = "The waiting leads show no column that is filled in or changed later."
        if late:
            message = (
                f"The waiting leads do not bear out {listed(late)}, which the model leaves out."
            )
        self._history.reconciliations.append(
            Reconciliation(
                reference="waiting_leads",
                agrees=not late,
                message=f"{message} The figures are those of '{name}'.",
                x_title="Its values, from the worst to the best",
                y_title="Share of the leads",
                x=list(range(1, len(bins) + 1)),
                counted=(witness.now / witness.now.sum())[bins].tolist(),
                modelled=past[bins].tolist(),
            )
        )


def still_waiting(new_leads: Table, history: History, target: str) -> Table:
    """If the new leads come with outcomes as the past ones do, only the undecided are waiting."""
    if new_leads.find(target):
        rows = history.used & (history.outcomes != 0)
        winning = category_keys(history.table.text(target).filter(rows)).drop_nulls()
        decided = category_keys(history.table.text(target).filter(history.closed)).drop_nulls()
        states = category_keys(new_leads.text(target))
        if states.is_in(winning.unique().implode()).any():
            closed = states.is_in(decided.unique().implode()).fill_null(False)
            new_leads = new_leads.take(~closed.to_numpy())
    if new_leads.rows < FEWEST_WAITING:
        raise Problem(
            "too_few_new_leads",
            f"It takes {FEWEST_WAITING} new leads that have no outcome yet to show what is known "
            f"on arrival, and there are {new_leads.rows}.",
            remedy="Name a longer list in `new_dataset_id`, or none.",
            fields=["new_dataset_id"],
        )
    return new_leads


def _open_leads(history: History) -> Table | None:
    if history.open_leads is None or history.open_leads.sum() < FEWEST_WAITING:
        return None
    in_play = history.open_leads & ~_stale(history)
    return history.table.take(in_play if in_play.sum() >= FEWEST_WAITING else history.open_leads)


def _stale(history: History) -> Mask:
    """The open leads that are dead, and so look like losers in every column."""
    study, dates, waiting = history.study, history.dates, history.open_leads
    if dates is None or waiting is None or study.as_of is None or study.stale_after_days is None:
        return np.zeros(history.table.rows, bool)
    return waiting & (dates < day_number(study.as_of) - study.stale_after_days)


def _scores_the_outcome(sample: Sample, name: str, target: str) -> str | None:
    values = sample.frame.columns[name]
    if isinstance(values, Levels) or not names_a_score_of(name, target):
        return None
    known = ~np.isnan(values)
    above = (sample.outcomes[known] > sample.outcomes.mean()) * 1.0
    if not 0 < above.sum() < len(above):
        return None
    auc = measures.auc(measures.rank(HeldOut.unweighted(above, values[known])))
    if max(auc.low, 1 - auc.high) < _SCORE_AUC:
        return None
    return (
        f"It looks like another model's score of this outcome (AUC {auc.value:.2f} alone), which "
        "may have been made or renewed after the outcome was known."
    )


class _Witness:
    """One column among the waiting leads, beside the same column in the past."""

    def __init__(self, past: Sample, name: str, waiting: Values) -> None:
        self._past, self._name, self._values = past, name, past.frame.columns[name]
        self.waiting, self.spread = waiting, learn_spread(self._values, past.counts)
        self.rates, shares = win_rates(past, name, self.spread), np.array(self.spread.shares)
        self.now: Floats = np.bincount(self.spread.bins(waiting), minlength=len(shares)).astype(
            float
        )
        self.shift = float((self.now / self.now.sum() - shares) @ self.rates)
        self.is_narrowed = is_narrowed(self.spread, waiting)

    def against(self, *, subgroup: bool) -> str | None:
        unseen = self.now[np.equal(self.spread.shares, 0)].sum() > self.now.sum() / 2
        if evidence := self._lacks_a_dead_end():
            return evidence
        if abs(self.shift) < _NOTABLE_SHIFT * self._past.outcomes.std() and not unseen:
            return None
        lowest = 0.0 if isinstance(self._values, Levels) else np.fmin.reduce(self._values)
        return sign_of_late_filling(
            self.spread, lowest, self.waiting, raises=self.shift > 0, subgroup=subgroup
        )

    def clears(self) -> bool:
        outcomes = self._past.outcomes
        if not np.isin(outcomes, (0, 1)).all():
            return False
        leads = self.spread.counted(self._values, self._past.counts)
        wins = self.spread.counted(self._values, self._past.counts * outcomes)
        losses = leads - wins
        telling = np.maximum(wins / wins.sum(), losses / losses.sum()) >= _TELLING_SHARE
        ratios = (self.now / self.now.sum())[telling] / (leads / leads.sum())[telling]
        as_often = (ratios < _ABOUT_AS_OFTEN) & (ratios > 1 / _ABOUT_AS_OFTEN)
        sure = wins >= _SURE_WIN * leads
        settles_both = wins[sure].sum() >= _TELLING_SHARE * wins.sum()
        return bool(telling.any() and as_often.all() and not settles_both)

    def _lacks_a_dead_end(self) -> str | None:
        """A level that never converts is leakage if it is almost absent among waiting leads."""
        past, waiting = self._values, self.waiting
        if not isinstance(past, Levels) or not isinstance(waiting, Levels):
            return None
        for code in dead_ends(self._name, past, self._past.outcomes, self._past.counts):
            share, key = (past.codes == code).mean(), past.keys[code]
            now = (waiting.codes == waiting.keys.index(key)).sum() if key in waiting.keys else 0
            expected, of_one_kind = share * len(waiting.codes), len(waiting.keys) < 2
            if expected >= FEWEST_WAITING and now < expected * _TELLING_SHARE and not of_one_kind:
                return (
                    f"is '{past.labels[code]}' for {share:.0%} of the past leads, which all but "
                    f"never won, and for {now:,} of {len(waiting.codes):,} waiting ones"
                )
        return None
