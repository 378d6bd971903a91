"""The choice of leads, and what it should earn."""

from dataclasses import replace

import numpy as np

from app.engine.decisions.campaigns.control_group import (
    describe_control_group,
    draw_control_group,
    propose_control_group,
)
from app.engine.decisions.campaigns.figures import (
    ArmPlan,
    Baselines,
    CampaignFigures,
    CampaignPoint,
    CutOff,
    OwnerPlan,
    Plan,
)
from app.engine.decisions.campaigns.prospects import Contacts, Prospects
from app.engine.decisions.campaigns.terms import CampaignTerms
from app.engine.decisions.groups import group_by_value
from app.engine.explaining.number_formats import counted
from app.engine.money.profit import CURVE_STEPS
from app.engine.money.selection import OwnerLimit, allocate, select, total_spend
from app.engine.stats.arrays import Integers
from app.engine.tables.table import Table
from app.errors import Note


class Outlook:
    """The list is chosen on the same figures that its totals add up.

    `everybody` has each lead with its arm. Of the `chosen`, all but the `withheld` are `contacted`.
    """

    def __init__(self, terms: CampaignTerms, prospects: Prospects, leads: Table) -> None:
        self._terms, self._prospects, self._leads = terms, prospects, leads
        self._by_owner = None
        if terms.capacity_by and terms.capacity is not None:
            owners = leads.levels(terms.capacity_by).codes
            self._by_owner = OwnerLimit(terms.capacity, owners + 1)  # A blank is -1.
        self._choose()
        if prospects.reconsider(self.chosen, self._plan(self.chosen).contact_spend):
            self._choose()
        self.withheld = draw_control_group(len(self.chosen.leads), terms.holdout_fraction)
        self.contacted = self.chosen.take(np.flatnonzero(~self.withheld))

    def _choose(self) -> None:
        terms, incomes, costs = self._terms, self._prospects.incomes, self._prospects.costs
        by_owner, capacity = self._by_owner, None if self._by_owner else terms.capacity
        self._allocation = allocation = allocate(incomes, costs, terms.budget, capacity, by_owner)
        self.everybody = Contacts(np.arange(incomes.shape[1]), allocation.arms)
        profits = incomes - np.array(costs)[:, None]
        self.lead_profits = self.everybody.of(profits)
        self._worthwhile = int((profits > 0).any(axis=0).sum())
        self.selected = select(
            allocation.priorities,
            limit=allocation.limit,
            explore_fraction=terms.explore_fraction,
            by_owner=by_owner,
        )
        if terms.budget is not None and len(set(costs)) > 1:
            # A lead drawn to explore may have a dearer arm than the one whose place it takes.
            spends = np.cumsum(np.array(costs)[allocation.arms[self.selected.contacted]])
            within = spends[self.selected.best :] <= terms.budget
            self.selected = replace(self.selected, explored=self.selected.explored[within])
        self.chosen = self.everybody.take(self.selected.contacted)

    def figures(self) -> CampaignFigures:
        prospects, contacted, leads = self._prospects, self.contacted, len(self.lead_profits)
        plan, curve = self._plan(contacted), self._curve()
        wins, income = prospects.ranges(contacted)
        figures = CampaignFigures(
            **dict(plan),
            counts=prospects.counts,
            leads=leads,
            explored=int((~self.withheld[self.selected.best :]).sum()),
            target_fraction=plan.targeted / max(leads, 1),
            expected_conversions_low=min(wins.low, plan.expected_conversions),
            expected_conversions_high=max(wins.high, plan.expected_conversions),
            expected_profit_low=min(income.low - plan.contact_spend, plan.expected_profit),
            expected_profit_high=max(income.high - plan.contact_spend, plan.expected_profit),
            treatments=[self._arm_plan(arm) for arm in range(len(prospects.arm_names))] or None,
            owners=self._owner_plans(),
            win_values=self._terms.win_values,
            baselines=self._baselines(),
            cut_off=self._cut_off(curve),
            curve=curve,
            notes=self._notes(),
        )
        prospects.complete(figures, contacted)
        if plan.targeted and income.low <= plan.contact_spend:
            message = "The range reaches 0: this list may not earn its cost."
            figures.notes.append(Note(code="profit_not_reliable", message=message))
        if self._terms.holdout_fraction:
            describe_control_group(figures, prospects, self.chosen, self.withheld)
        else:
            propose_control_group(figures, prospects, self.chosen)
        return figures

    def _plan(self, contacts: Contacts) -> Plan:
        prospects = self._prospects
        wins, income = contacts.of(prospects.wins).sum(), contacts.of(prospects.incomes).sum()
        return self._totals(contacts.arms, wins, income)

    def _totals(self, arms: Integers, wins: float, income: float) -> Plan:
        spend = total_spend(arms, self._prospects.costs)
        return Plan(
            targeted=len(arms),
            expected_conversions=wins,
            contact_spend=spend,
            expected_profit=income - spend + 0.0,
        )

    def _arm_plan(self, arm: int) -> ArmPlan:
        plan = self._plan(self.contacted.take(np.flatnonzero(self.contacted.arms == arm)))
        name, cost = self._prospects.arm_names[arm], self._prospects.costs[arm]
        return ArmPlan(**dict(plan), treatment=name, cost=cost)

    def _owner_plans(self) -> list[OwnerPlan] | None:
        if not self._terms.capacity_by:
            return None
        grouping = group_by_value(self._leads, self._terms.capacity_by)
        owners, sizes = grouping.codes[self.contacted.leads], np.bincount(grouping.codes)
        return [
            OwnerPlan(
                **dict(self._plan(self.contacted.take(np.flatnonzero(owners == place)))),
                owner=owner.group,
                leads=sizes[place],
            )
            for place, owner in enumerate(grouping.groups)
        ]

    def _baselines(self) -> Baselines:
        prospects, leads, arms = self._prospects, self.everybody.leads, self.contacted.arms
        alike = (Contacts(leads, np.full(len(leads), arm)) for arm in range(len(prospects.costs)))
        # A mix of arms suits only the leads that it was chosen for, so it would be too easy to
        # beat. Without a model, one arm goes to all, if the budget allows.
        single = (np.full(len(arms), arm) for arm in range(len(prospects.costs)))
        budget = np.inf if self._terms.budget is None else self._terms.budget
        at_random = [plan for plan in map(self._at_random, single) if plan.contact_spend <= budget]
        return Baselines(
            everybody=max(map(self._plan, alike), key=lambda plan: plan.expected_profit),
            random=max([self._at_random(arms), *at_random], key=lambda plan: plan.expected_profit),
        )

    def _at_random(self, arms: Integers) -> Plan:
        prospects = self._prospects
        shares = np.bincount(arms, minlength=len(prospects.costs)) / max(len(self.lead_profits), 1)
        wins, income = (shares @ each.sum(axis=1) for each in (prospects.wins, prospects.incomes))
        return self._totals(arms, wins, income)

    def _curve(self) -> list[CampaignPoint]:
        running = np.append(0, np.cumsum(self.lead_profits[self.selected.ranked]))
        steps = np.linspace(0, len(self.lead_profits), CURVE_STEPS + 1).astype(int).tolist()
        return [
            CampaignPoint(contacted=count, expected_profit=running[count])
            for count in sorted({*steps, self.selected.best, self.selected.worthwhile})
        ]

    def _cut_off(self, curve: list[CampaignPoint]) -> CutOff:
        ranked, best, by_budget = (
            self.selected.ranked,
            self.selected.best,
            self._allocation.budget_binds,
        )
        if self._by_owner:
            by_budget &= len(self.chosen.leads) == self._allocation.limit
        cut_off = CutOff(
            **dict(next(point for point in curve if point.contacted == best)),
            lead_profit=self.lead_profits[ranked[best - 1]] if best else None,
            limited_by="profit",
        )
        # A budget can also bind by giving cheaper arms to as many leads.
        if best < self._worthwhile or (by_budget and len(set(self._prospects.costs)) > 1):
            cut_off.limited_by = "budget" if by_budget else "capacity"
        return cut_off

    def _notes(self) -> list[Note]:
        best, said = self.selected.best, {}
        either_side = self.lead_profits[self.selected.ranked[max(best - 1, 0) : best + 1]]
        if not len(self.lead_profits):
            said["nobody_worth_contacting"] = "No row can be contacted: all were skipped."
        elif not self._worthwhile:
            said["nobody_worth_contacting"] = "No lead is expected to earn what a contact costs."
        elif 0 < best < self._worthwhile and either_side[0] == either_side[1]:
            equal = np.count_nonzero(self.lead_profits == either_side[0])
            said["tie_at_cut_off"] = (
                f"{equal:,} leads are equally good at the cut-off; the last places went by lot."
            )
        if self._by_owner and (unowned := int(np.sum(self._by_owner.owners == 0))):
            said["leads_without_owner"] = (
                f"'{self._terms.capacity_by}' is blank for {counted(unowned, 'lead')}. They have "
                "as many places as one owner has."
            )
        return [Note(code=code, message=message) for code, message in said.items()]
