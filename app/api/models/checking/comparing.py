"""Two versions compared, as they are or by refits. The same request gets the same answer."""

from hashlib import sha256

from app.api.datasets.service import open_table
from app.api.datasets.tables import Dataset
from app.api.models.checking import checks
from app.api.models.checking.schemas import ComparedVersion, CompareRequest, Comparison
from app.api.models.checking.service import rules_of
from app.api.models.checking.traces import with_its_trace
from app.api.models.references import find_version
from app.api.models.registry import load_version
from app.api.models.service import train_on
from app.api.models.succession import as_settled
from app.api.models.versions import how_to_promote
from app.engine.decisions.comparison import (
    Compared,
    compare,
    compare_by_refits,
    require_alike,
    unfair_columns,
)
from app.engine.decisions.head_to_head import TOO_FEW
from app.engine.families.equation_model import EquationModel
from app.engine.scorecard.messages import listed
from app.engine.tables.table import Table
from app.engine.training.judging import judge
from app.errors import Note, Problem, note, with_remedy
from app.platform.jobs.handlers import job_handler
from app.platform.jobs.progress import Progress
from app.platform.jobs.tables import Job
from app.platform.runtime import Runtime

JOB_KIND = checks.COMPARE


def compare_versions(runtime: Runtime, *, name: str, request: CompareRequest) -> Comparison | Job:
    """The answer, or the job after which the same request gets it."""
    rivals = _Rivals(runtime, name, request)
    require_alike(*(version.model for version in rivals.trained))
    check = checks.start_check(
        runtime, kind=JOB_KIND, check_id=rivals.digest, name=name, request=request
    )
    return rivals.advised(Comparison.model_validate(check.answer)) if check.answer else check.job


def asked_for(runtime: Runtime, comparison_id: str) -> tuple[str, CompareRequest]:
    """The model's name, and the request."""
    check = checks.get_check(runtime, comparison_id)
    return check.name, CompareRequest.model_validate(check.request)


@job_handler(JOB_KIND)
def _compare(runtime: Runtime, comparison_id: str, progress: Progress) -> None:
    rivals = _Rivals(runtime, *asked_for(runtime, comparison_id))
    done = 0

    def refit(side: int, rows: Table) -> EquationModel:
        nonlocal done
        version = rivals.versions[side]
        request = as_settled(version, rows)
        with runtime.database.read() as session:
            if session.get(Dataset, request.new_dataset_id or "") is None:
                request.new_dataset_id = None
        try:
            # Up to eight refits are needed, and how many shows only on the way.
            trained = train_on(runtime, rows, request, lambda share: progress((done + share) / 8))
        except Problem as problem:
            raise Problem(
                "refit_failed",
                f"Version {version.version} has learnt from these leads, and cannot be trained "
                f"without a part of them, so compare on leads that close later. {problem.finding}",
            ) from None
        done += 1
        model: EquationModel = trained.model
        return model

    try:
        found = compare(rivals.trained, rivals.table, rivals.rules)
    except Problem as problem:
        if problem.code != TOO_FEW:
            raise
        found = compare_by_refits(rivals.trained, rivals.table, rivals.rules, refit)
    answer = rivals.answer(found)
    with runtime.database.write() as session:
        progress.finish(session)
        checks.store_answer(session, comparison_id, answer)


class _Rivals:
    def __init__(self, runtime: Runtime, name: str, request: CompareRequest) -> None:
        self._runtime, self._name, self._request = runtime, name, request
        self.versions = [load_version(runtime, f"{name}@{number}") for number in request.versions]
        self.trained = [with_its_trace(runtime, version) for version in self.versions]
        self.table = open_table(runtime, request.dataset_id)
        # Only leads that both were meant for can tell them apart fairly.
        self.rules, other = (rules_of(version, self.table, request) for version in self.versions)
        self.rules.where += [each for each in other.where if each not in self.rules.where]
        asked = [*(version.id for version in self.versions), request.model_dump_json()]
        self.digest = f"cmp_{sha256(repr(asked).encode()).hexdigest()[:24]}"

    def answer(self, found: Compared) -> Comparison:
        """With no word on which version is live, since that may change."""
        numbers, result, model = self._request.versions, found.result, self.trained[0].model
        on = f"on {result.rows:,} {model.words.one}s that neither had seen"
        if found.method != "as_trained":
            on = f"on {result.rows:,} {model.words.one}s that were held out for the test"
        finding = f"Neither version is clearly better: {on}, the gap between them could be chance."
        better, remedy, notes = None, "", [*self._refit_notes(found), *found.notes]
        if (side := result.winner) is not None:
            better, winner, loser = numbers[side], self.trained[side], self.trained[1 - side]
            finding = f"Version {better} predicted clearly better, {on}."
            older = better == min(numbers)
            if unfair := unfair_columns(winner, loser, self.table, self.rules, older=older):
                finding = (
                    f"Version {better} fits these outcomes better, but it alone reads "
                    f"{listed([each['column'] for each in unfair])}, which may be known only after "
                    "the outcome. So that is no reason to prefer it."
                )
                better, notes = None, notes + unfair
                remedy = "To settle it, train it again with waiting leads in `new_dataset_id`."
        economics = self._request.stated_economics()
        return Comparison(
            verdict=with_remedy(finding, remedy),
            finding=finding,
            better=better,
            method=found.method,
            compared_on=result.rows,
            gain=result.gain.value,
            gain_low=result.gain.low,
            gain_high=result.gain.high,
            versions=[
                ComparedVersion(
                    version=number,
                    loss=loss,
                    validation=judge(own, model.outcome_type, "other_dataset", economics),
                )
                for number, loss, own in zip(numbers, result.losses, result.held_out, strict=True)
            ],
            rows_left_out=found.rows_left_out,
            notes=notes,
        )

    def advised(self, answer: Comparison) -> Comparison:
        if answer.better is None:
            return answer
        with self._runtime.database.read() as session:
            is_live = find_version(session, self._name).version == answer.better
        finding = f"{answer.finding} It is the live one." if is_live else answer.finding
        verdict = with_remedy(finding, "" if is_live else how_to_promote(self._name, answer.better))
        return answer.model_copy(update={"finding": finding, "verdict": verdict})

    def _refit_notes(self, found: Compared) -> list[Note]:
        first, second = self._request.versions
        match found.method:
            case "as_trained":
                return []
            case "both_refitted":
                finding = (
                    "Both versions had learnt from these rows. So each one's settings were fitted "
                    "again with a part held out, the same for both, and judged on that part."
                )
            case "first_refitted" | "second_refitted":
                own, other = (
                    (first, second) if found.method == "first_refitted" else (second, first)
                )
                finding = (
                    f"Version {own} had learnt from the rows that are new to version {other}. So "
                    "its settings were fitted again without half of those, which judged both. The "
                    "version itself has learnt more than that refit."
                )
        return [note("refitted", finding)]
