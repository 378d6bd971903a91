"""A kind of decision: what a model and a list of people are turned into."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from app.api.decisions import service
from app.api.decisions.schemas import DecisionAnswer, DecisionRequest
from app.api.decisions.tables import Decision
from app.engine.decisions.result import OnProgress, Result
from app.platform.runtime import Runtime

Request = TypeVar("Request", bound=DecisionRequest)
Answer = TypeVar("Answer", bound=DecisionAnswer)


@dataclass(frozen=True, kw_only=True)
class KindWords:
    """How /docs and the console speak of one kind."""

    # What the calls that make one, download its rows and draw its report do.
    creating: str
    downloading: str
    reporting: str
    # The download's name in generated clients, and whom its rows stand for.
    download_operation: str
    rows: str
    # In the console: its job's title, the advice once it is ready ({} is the model's name), and
    # what an empty list says.
    at_work: str
    next_step: str
    how_to_begin: str


class DecisionKind(ABC, Generic[Request, Answer]):
    """Its job, its common routes, its report's links and its console pages follow from this."""

    table: ClassVar[type[Decision]]
    words: ClassVar[KindWords]
    examples: ClassVar[dict[str, Any]]
    request: type[Request]
    answer: type[Answer]

    @abstractmethod
    def draft(self, runtime: Runtime, request: Request) -> Decision:
        """Refuses what can be refused without reading a row. Nothing is stored."""

    @abstractmethod
    def work_out(self, runtime: Runtime, decision: Decision, progress: OnProgress) -> Result:
        """Nothing is stored."""

    @property
    def name(self) -> str:
        return self.table.kind

    @property
    def plural(self) -> str:
        return str(self.table.__tablename__)

    def start(self, runtime: Runtime, request: Request) -> Decision:
        return service.enqueue(runtime, decision=self.draft(runtime, request))

    def get(self, runtime: Runtime, decision_id: str) -> Decision:
        return service.get(runtime, self.table, decision_id)

    def as_answer(self, decision: Decision) -> Answer:
        return self.answer.model_validate(service.answer_fields(decision))

    def describe(self, runtime: Runtime, decision_id: str) -> Answer:
        return self.as_answer(self.get(runtime, decision_id))

    def download(self, runtime: Runtime, decision_id: str) -> Iterator[bytes]:
        return service.rows_as_csv(runtime, self.get(runtime, decision_id))

    def file_name(self, runtime: Runtime, decision_id: str, part: str = "") -> str:
        """That of a download: of its main rows, or of another `part` of them."""
        decision = self.get(runtime, decision_id)
        return f"{decision.title} {decision.created_at:%Y-%m-%d} - {part or self.words.rows}"

    def delete(self, runtime: Runtime, decision_id: str) -> str | None:
        """Gives a note if a copy of its rows stays somewhere."""
        service.delete(runtime, self.table, decision_id=decision_id)
        return None
