"""What a retraining says of itself."""

from datetime import date

from pydantic import Field

from app.engine.decisions.challenge import Challenge
from app.engine.explaining.number_formats import number, percent
from app.engine.scorecard.messages import listed
from app.errors import FINDING, Problem, Question, with_remedy
from app.platform.schemas import Answer


class Retraining(Answer):
    """The live version is the champion, and the newly trained one the challenger."""

    promoted: bool = Field(description="Whether the challenger went live.")
    code: str | None = Field(
        None,
        description="`promoted`, `not_better`, `too_few_new_outcomes`, `question`, `superseded`, "
        "or the code of whatever else stopped the training.",
    )
    message: str = Field(description="What was done and why, in words.")
    finding: str | None = Field(None, description=FINDING)
    questions: list[Question] = Field([], description="What training asked, if it did.")
    version: int | None = Field(None, description="The new version, if the challenger won.")
    compared_on: int = Field(0, description="How many leads, unseen by both, were the test.")
    live_log_loss: float | None = Field(
        None, description="The champion's, or for an amount its squared error. Lower is better."
    )
    new_log_loss: float | None = Field(None, description="The challenger's, on the same leads.")
    learnt_since: date | None = Field(
        None, description="If older leads made the winner worse: the first day that it learnt from."
    )
    expected_mean: float | None = Field(
        None, description="If its level was off: the mean outcome that the champion expected."
    )
    actual_mean: float | None = Field(None, description="And the mean outcome that came.")


def judged(
    found: Challenge, champion: int, one: str, *, is_amount: bool, known: bool = True
) -> Retraining:
    """`one` is what a row is called, and `known` whether the champion's own rows could be told."""
    result, won = found.result, found.winner is not None
    level = found.level if won else None
    on = f"on {result.rows:,} {one}s " + ("that neither had seen" if known else "held out from it")
    said = [f"Version {champion} stays: the challenger was not clearly better, {on}."]
    if won:
        rows = f"the {one}s since {found.since}" if found.since else "all the rows"
        said = [f"The challenger beat version {champion}, {on}, and was refitted on {rows}."]
    if level:
        expected, actual = map(number if is_amount else percent, level)
        said.append(
            f"The level was off: version {champion} expected {expected}, and {actual} came."
        )
    if not known:
        said.append(
            f"The data of version {champion} is deleted and had no dates, so it may have learnt "
            "from some of them, which can only have flattered it."
        )
    if found.leaks:
        leaks = listed([f"'{name}'" for name in found.leaks])
        said.append(f"The challenger lacks {leaks}, which may be known only after the outcome.")
    return Retraining(
        promoted=won,
        code="promoted" if won else "not_better",
        message=" ".join(said),
        compared_on=result.rows,
        live_log_loss=result.losses[0],
        new_log_loss=result.losses[1],
        learnt_since=found.since,
        expected_mean=level.expected if level else None,
        actual_mean=level.actual if level else None,
    )


def stopped(problem: Problem, name: str) -> Retraining:
    if not problem.questions:
        said = problem.after("No new version.").as_note()
        return Retraining(
            promoted=False, code=problem.code, message=said["message"], finding=said.get("finding")
        )
    finding = (
        f"No new version, since training has a question. {problem.finding} Train '{name}' again by "
        "hand on today's data, answer it, and make that version live. Retraining keeps the answer."
    )
    fields = listed([f"`{each}`" for each in problem.fields])
    return Retraining(
        promoted=False,
        code="question",
        message=with_remedy(finding, f'Send "like": "{name}", with the answer in {fields}.'),
        finding=finding,
        questions=problem.questions,
    )
