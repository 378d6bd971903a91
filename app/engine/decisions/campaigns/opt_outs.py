"""Leaving out those who must not be contacted, and asking where the list does not settle who."""

import polars as pl

from app.engine.decisions.campaigns.terms import CampaignTerms, OptOut
from app.engine.decisions.eligible_rows import EligibleRows, with_their_copies
from app.engine.roles.coding import ANY_DATE, AnswerColumn, answer_key
from app.engine.roles.consent import Proposal, propose_opt_outs, states_of
from app.engine.roles.role import Role
from app.engine.scorecard.messages import listed
from app.engine.stats.arrays import Mask
from app.engine.tables.table import Table
from app.engine.tables.values import cell_text
from app.errors import Note, Problem, ask_later, note, question

# A question lists so many of a column's values.
_MOST_CHOICES = 50


def leave_out_opt_outs(
    eligible: EligibleRows, ids: pl.Series, terms: CampaignTerms, outcome: str | None = None
) -> None:
    """`outcome` is the model's own, such as `subscribed`, and so is no question of consent."""
    roles = _settled_roles(eligible.table, terms, outcome)
    for role in roles:
        eligible.leave_out(
            with_their_copies(_refusers(eligible.table, role), ids),
            "opted_out",
            f"'{role.column}' says that they must not be contacted.",
            remedy="If that does not apply to this channel, name the column in `ignore_opt_outs`.",
        )
    eligible.roles += roles
    eligible.notes.append(_what_was_obeyed(roles, terms))


def _settled_roles(table: Table, terms: CampaignTerms, outcome: str | None) -> list[Role]:
    roles = [_stated_role(table, each) for each in terms.opt_outs or ()]
    answered = {each.column for each in roles}
    roles = [role for role in roles if role.values]
    answered |= {table.column(name).name for name in terms.ignore_opt_outs}
    # Whoever filters on a column has said what it means.
    explained = [outcome or "", *(condition.column for condition in terms.where or ())]
    unasked = {column.name for name in explained if (column := table.find(name))}
    for proposal in propose_opt_outs(table):
        role = proposal.role
        if role.column in answered:
            continue
        if not (role.certain or role.column in unasked):
            ask_later(_which_values(proposal))
        if role.certain or role.values:
            roles.append(role)
    return roles


def _stated_role(table: Table, stated: OptOut) -> Role:
    name = table.column(stated.column, "`opt_outs`").name
    values = [cell_text(value) for value in stated.values]
    role, states = Role.stated("opt_out", name, "opt_outs", values), states_of(table, name)
    # A mistyped value would leave every refuser on the list.
    if values and len(states) > 1 and not _refusers(table, role).any():
        ask_later(_which_values(Proposal(role, states, None), f"No row has {_spelt(values)}. "))
    return role


def _refusers(table: Table, role: Role) -> Mask:
    column, values = AnswerColumn(table, role.column), role.values or []
    rows: Mask = column.places(values) >= 0
    if answer_key(ANY_DATE) in map(answer_key, values):
        rows |= ~column.blank()
    return rows


def _which_values(proposal: Proposal, opening: str = "") -> Problem:
    name, states = proposal.role.column, proposal.states[:_MOST_CHOICES]
    return question(
        "opt_out_unknown",
        f"{opening}'{name}' may say who must not be contacted. Which of its values mean that: "
        f"{_spelt(states)}?",
        field="opt_outs",
        column=name,
        choices=states,
        several=True,
        other_fields=["ignore_opt_outs"],
        suggested=proposal.suggested,
        remedy="Give the column with those values in `opt_outs`, where null is a blank. If it "
        "does not apply to this campaign, name it in `ignore_opt_outs`.",
    )


def _what_was_obeyed(roles: list[Role], terms: CampaignTerms) -> Note:
    ignored = [f"'{name}'" for name in terms.ignore_opt_outs]
    if obeyed := [f"'{role.column}'" for role in roles]:
        finding = f"The list obeys the opt-outs in {listed(obeyed, len(obeyed))}."
        code, remedy = "opt_outs_obeyed", ""
    else:
        finding = f"No {'other ' * bool(ignored)}column was found to hold opt-outs."
        code, remedy = "no_opt_outs", "If one does, name it in `opt_outs`."
    if ignored:
        finding += f" You set aside {listed(ignored, len(ignored))}."
    return note(code, finding, remedy=remedy)


def _spelt(values: list[str | None]) -> str:
    return " or ".join("a blank" if value is None else f"'{value}'" for value in values)
