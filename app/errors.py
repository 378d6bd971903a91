"""What the service tells a user: a `Problem` that stops a request, or a `Note` beside an answer.

Each has a *finding*, in words that name no field of the API, so that any page can show it as it
is. A *remedy* tells a program what to send. The console has its own words for that.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any, NotRequired, TypeAlias

from pydantic import Field
from typing_extensions import TypedDict

Code: TypeAlias = Annotated[str, Field(description="A stable name for its kind, for programs.")]
ColumnName: TypeAlias = Annotated[str, Field(description="The column that it is about.")]
FINDING = "The message without its advice to programs. It is there only if they differ."


class Note(TypedDict):
    """Something the service decided or noticed: a stable `code`, and a `message` in plain words."""

    code: Code
    message: Annotated[str, Field(description="What was decided or noticed, in plain words.")]
    column: NotRequired[ColumnName]
    caution: NotRequired[
        Annotated[
            bool, Field(description="True if it puts the figures in doubt. Decisions repeat it.")
        ]
    ]
    finding: NotRequired[Annotated[str, Field(description=FINDING)]]


class Question(TypedDict):
    """Something that the data cannot settle. Send the request again with an answer in `field`."""

    code: Code
    field: Annotated[str, Field(description="The request's field that takes the answer.")]
    text: Annotated[str, Field(description="The question, in plain words.")]
    column: NotRequired[ColumnName]
    choices: NotRequired[Annotated[list[Any], Field(description="The values to choose among.")]]
    several: NotRequired[
        Annotated[bool, Field(description="True if the answer is a list of them.")]
    ]
    suggested: NotRequired[Annotated[Any, Field(description="The likeliest answer, if any.")]]


class Problem(Exception):
    """A refusal that the user can act on. `code` is stable, and `detail` is finding and remedy.

    `fields` are those of the request that can put it right.
    """

    def __init__(
        self,
        code: str,
        finding: str,
        *,
        remedy: str = "",
        fields: Sequence[str] = (),
        questions: Sequence[Question] = (),
        status: int = 422,
        **extensions: Any,
    ) -> None:
        self.code, self.finding, self.status = code, finding, status
        self.detail = with_remedy(finding, remedy)
        self.questions = list(questions)
        self.fields = list(dict.fromkeys([*(each["field"] for each in questions), *fields]))
        self.extensions = extensions

    def __str__(self) -> str:
        return self.detail

    def as_data(self) -> dict[str, Any]:
        """As an answer gives it, and as a failed job stores it."""
        finding = self.finding if self.finding != self.detail else ""
        optional = {"finding": finding, "fields": self.fields, "questions": self.questions}
        return {
            **self.extensions,
            "code": self.code,
            "status": self.status,
            "detail": self.detail,
            **{name: value for name, value in optional.items() if value},
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Problem":
        problem = cls(**{"finding": data["detail"], **data})
        problem.detail = problem.extensions.pop("detail")
        return problem

    def after(self, opening: str) -> "Problem":
        """The same refusal, with words in front that say where it arose."""
        opened = {"detail": f"{opening} {self.detail}", "finding": f"{opening} {self.finding}"}
        asked = [each | {"text": f"{opening} {each['text']}"} for each in self.questions]
        return self.from_data(self.as_data() | opened | {"questions": asked})

    def as_note(self) -> Note:
        made = note(self.code, self.detail, self.extensions.get("column"))
        return made if self.finding == self.detail else {**made, "finding": self.finding}


def with_remedy(finding: str, remedy: str) -> str:
    return f"{finding} {remedy}" if remedy else finding


def no_such(thing: str, its_id: str, *, listed_at: str, code: str = "") -> Problem:
    """Only the remedy has the id, which means nothing to the reader of a page."""
    finding = f"There is no such {thing}. It may have been deleted."
    remedy = f"None has the id {its_id!r}. GET {listed_at} lists them."
    return Problem(code or f"{thing}_not_found", finding, remedy=remedy, status=404)


def note(code: str, finding: str, column: str | None = None, *, remedy: str = "") -> Note:
    made = Note(code=code, message=with_remedy(finding, remedy))
    if column:
        made["column"] = column
    if remedy:
        made["finding"] = finding
    return made


def question(
    code: str,
    text: str,
    *,
    field: str,
    column: str | None = None,
    choices: Sequence[Any] | None = None,
    suggested: Any = None,
    several: bool = False,
    remedy: str | None = None,
    other_fields: Sequence[str] = (),
    **extensions: Any,
) -> Problem:
    """The refusal that asks. Raise it, or give it to `ask_later`. A `remedy` must name `field`."""
    asked = Question(code=code, field=field, text=text)
    if column:
        asked["column"] = extensions["column"] = column
    if choices is not None:
        asked["choices"] = list(choices)
    if several or isinstance(suggested, list):
        asked["several"] = True
    if suggested is not None:
        asked["suggested"] = suggested
    remedy = remedy or f"Answer in `{field}`."
    return Problem(code, text, remedy=remedy, fields=other_fields, questions=[asked], **extensions)


_waiting: ContextVar[list[Problem] | None] = ContextVar("waiting_questions", default=None)


@contextmanager
def gathering_questions() -> Iterator[None]:
    """All that is asked within is raised as one refusal, at `require_answers` or at the end.

    Another refusal may be the doing of a provisional answer, so the questions go before it.
    """
    waiting: list[Problem] = []
    token = _waiting.set(waiting)
    try:
        yield
    except Problem as problem:
        if not waiting:
            raise
        if problem.questions:
            waiting.append(problem)
    finally:
        _waiting.reset(token)
    if waiting:
        raise _joined(waiting)


def ask_later(asking: Problem) -> None:
    """The caller goes on with a provisional answer, so that the next question is found too."""
    if (waiting := _waiting.get()) is None:
        raise asking
    waiting.append(asking)


def require_answers() -> None:
    """Call it before work that is too costly to do on provisional answers."""
    if waiting := _waiting.get():
        joined = _joined(waiting)
        waiting.clear()
        raise joined


def _joined(problems: list[Problem]) -> Problem:
    """It has the code of the first. A step that ran twice has still asked only once."""
    distinct = list({problem.detail: problem for problem in problems}.values())
    return Problem.from_data(
        distinct[0].as_data()
        | {
            "detail": " ".join(problem.detail for problem in distinct),
            "finding": " ".join(problem.finding for problem in distinct),
            "fields": [field for problem in distinct for field in problem.fields],
            "questions": [each for problem in distinct for each in problem.questions],
        }
    )
