from app.api.datasets.service import open_table
from app.api.decisions import examples
from app.api.decisions import service as decisions
from app.api.decisions.kind import DecisionKind, KindWords
from app.api.decisions.tables import Decision, Valuation
from app.api.decisions.valuations.schemas import (
    ValuationAnswer,
    ValuationAssumptions,
    ValuationRequest,
)
from app.api.models.registry import load_version
from app.api.models.service import with_its_past
from app.api.models.stored import LoadedVersion
from app.engine.decisions.buyer_valuation import require_terms_for_a_log, value_buyers
from app.engine.decisions.result import OnProgress, Result
from app.engine.decisions.valuation import require_churn_risk, require_terms_for_a_list, value
from app.engine.families.equation_model import EquationModel, spelt_out
from app.engine.families.family import Purchases
from app.engine.tables.table import Table
from app.errors import Problem
from app.platform.runtime import Runtime


class Valuations(DecisionKind[ValuationRequest, ValuationAnswer]):
    table, request, answer = Valuation, ValuationRequest, ValuationAnswer
    examples = examples.VALUATIONS
    words = KindWords(
        creating="Value every customer: of a list with a churn model, or of an order log with its "
        "model.",
        downloading="Your rows that meet `where`, in order, with each customer's risk, value, rank "
        "and group.\n\nA row that was not valued has the cause in `leadlift_error`. An order log "
        "gives a row for each customer: the id, `leadlift_clv`, `leadlift_expected_purchases`, "
        "`leadlift_alive` and more.",
        reporting="the spread of lifetime value, the four groups and the assumptions",
        download_operation="download_valued_customers",
        rows="customers",
        at_work="Valuing customers",
        next_step="download the values from “{}”, or plan an offer with them.",
        how_to_begin="Open a model of who leaves or of an order log, and value your customers.",
    )

    def draft(self, runtime: Runtime, request: ValuationRequest) -> Valuation:
        version = load_version(runtime, request.model)
        table = open_table(runtime, request.dataset_id)
        require_terms(request, version)
        if version.model.reads_orders:
            assumptions = _assumptions_of_a_log(request, version.model.purchases(), table)
        else:
            assumptions = _assumptions(request, version.scorecard)
        valuation = decisions.draft(
            Valuation,
            request=request,
            title="Valuation of",
            version=version,
            table=table,
            columns={
                "value_column": [request.value_column],
                "cost_column": [request.cost_column],
                "group_by": [request.group_by],
            },
        )
        _require_a_cost_of_its_own(request, table)
        valuation.figures = {"assumptions": assumptions.model_dump()}
        return valuation

    def work_out(self, runtime: Runtime, decision: Decision, progress: OnProgress) -> Result:
        request = ValuationRequest.model_validate(decision.request)
        version = load_version(runtime, decision.reference)
        table = open_table(runtime, request.dataset_id)
        return value_table(
            runtime, request=request, version=version, table=table, progress=progress
        )


VALUATIONS = Valuations()


def require_terms(request: ValuationRequest, version: LoadedVersion) -> None:
    """Refuses terms that do not suit the model, whatever the list."""
    if version.model.reads_orders:
        require_terms_for_a_log(request.terms(), version.model.purchases(), request.model)
    else:
        require_churn_risk(version.model, request.model)
        require_terms_for_a_list(request.terms(), request.model)
        version.scorecard.churn_risk(request.period, request.churn_window)


def value_table(
    runtime: Runtime,
    *,
    request: ValuationRequest,
    version: LoadedVersion,
    table: Table,
    progress: OnProgress,
) -> Result:
    if version.model.reads_orders:
        return value_buyers(request.terms(), version.model.purchases(), table, progress)
    return value(request.terms(), with_its_past(runtime, version), table, progress)


def _require_a_cost_of_its_own(request: ValuationRequest, table: Table) -> None:
    if not (request.value_column and request.cost_column):
        return
    if (column := table.column(request.cost_column)) is table.column(request.value_column):
        raise Problem(
            "column_reused",
            f"'{column.name}' is both the value and the cost, which makes every customer worth 0.",
            remedy="`value_column` and `cost_column` must differ. If no column holds the cost, "
            "leave out `cost_column`.",
            fields=["cost_column"],
            column=column.name,
        )


def _assumptions(request: ValuationRequest, model: EquationModel) -> ValuationAssumptions:
    return ValuationAssumptions(
        **dict(request.assumptions()),
        churn_window=model.churn_risk(request.period, request.churn_window).window,
        tenure_column=model.clock_column,
        churn_means=f"{model.target} is {spelt_out(model.positive)}",
        reactivation_probability=request.reactivation_probability,
        value_column=request.value_column,
        cost_column=request.cost_column,
    )


def _assumptions_of_a_log(
    request: ValuationRequest, model: Purchases, table: Table
) -> ValuationAssumptions:
    return ValuationAssumptions(
        **dict(request.assumptions()) | {"first_payment": "with the next purchase"},
        amount_column=model.amount_column,
        order_value=request.order_value,
        margin=request.margin,
        where=model.conditions(table, request.where),
    )
