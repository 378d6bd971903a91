from app.api.datasets.service import open_table
from app.api.decisions import examples
from app.api.decisions import service as decisions
from app.api.decisions.forecasts.schemas import ForecastAnswer, ForecastRequest
from app.api.decisions.kind import DecisionKind, KindWords
from app.api.decisions.tables import Decision, Forecast
from app.api.models.registry import load_version
from app.engine.decisions.forecasts.forecast import forecast
from app.engine.decisions.forecasts.verdict import require_timing
from app.engine.decisions.result import OnProgress, Result
from app.platform.runtime import Runtime


class Forecasts(DecisionKind[ForecastRequest, ForecastAnswer]):
    table, request, answer = Forecast, ForecastRequest, ForecastAnswer
    examples = examples.FORECASTS
    words = KindWords(
        creating="Forecast the wins and the revenue of the open deals: in the end, by period and "
        "by any column.",
        downloading="Your open deals that meet `where`, in order, each with "
        "`leadlift_probability`, its expected revenue and day, and its reasons.\n\nA deal that "
        "counts in no figure has the cause in `leadlift_error`.",
        reporting="the wins and revenue to come, and how such a forecast did on earlier days",
        download_operation="download_forecast_deals",
        rows="deals",
        at_work="Forecasting the open deals",
        next_step="download each deal's chance from “{}”.",
        how_to_begin="Open a model of deals with their dates, and forecast the open ones.",
    )

    def draft(self, runtime: Runtime, request: ForecastRequest) -> Forecast:
        version = load_version(runtime, request.model)
        table = open_table(runtime, request.dataset_id)
        require_timing(version.model, version.name, table)
        columns = {"amount_column": [request.amount_column or None], "group_by": [request.group_by]}
        return decisions.draft(
            Forecast,
            request=request,
            title="Forecast of",
            version=version,
            table=table,
            columns=columns,
        )

    def work_out(self, runtime: Runtime, decision: Decision, progress: OnProgress) -> Result:
        request = ForecastRequest.model_validate(decision.request)
        version = load_version(runtime, decision.reference)
        table = open_table(runtime, request.dataset_id)
        return forecast(request.terms(), version.scorecard, version.figures, table, progress)


FORECASTS = Forecasts()
