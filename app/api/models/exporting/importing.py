"""A version that was not trained here: from an export, or from another tool's coefficients."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from app.api.datasets.lineage import Lineage
from app.api.models.exporting.model_file import unpack
from app.api.models.references import not_found
from app.api.models.registry import Registry, load_version
from app.api.models.schemas import NewName, TrainRequest
from app.api.models.stored import LoadedVersion, write_findings
from app.api.models.tables import Version
from app.api.models.versions import add_trained, lock_model
from app.engine.families.imported.coefficients import (
    LARGEST_ESTIMATE,
    UNNAMED_OUTCOME,
    ForeignFit,
    from_coefficients,
)
from app.engine.families.imported.first_evaluation import outcome_column, validated
from app.engine.roles.outcomes import Meaning
from app.engine.stats.links import Kind
from app.engine.tables.table import Table
from app.engine.training.specification import OutcomeValues
from app.errors import Problem, note
from app.platform.db import utc_now
from app.platform.runtime import Runtime
from app.platform.schemas import RequestBody

# In place of a data set's id, for a model that learnt from none here.
_NO_DATASET = "imported"
_Text = Annotated[str, Field(min_length=1, max_length=500, pattern=r"^[^\x00]*$")]
_Estimate = Annotated[float, Field(ge=-LARGEST_ESTIMATE, le=LARGEST_ESTIMATE)]
_Mean = Annotated[float, Field(ge=-1e15, le=1e15)]
_Scale = Annotated[float, Field(ge=1e-10, le=1e15)]


class ImportRequest(RequestBody):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "name": "from statsmodels",
                    "kind": "logit",
                    "coefficients": {"Intercept": -2.1, "visits": 0.3, "C(source)[T.web]": -0.4},
                }
            ]
        }
    )

    name: NewName
    """What to call it here. A name in use gets a new version, which is not live until promoted."""
    model: dict[str, Any] | None = None
    """The JSON of an export, unchanged."""
    kind: Kind | None = None
    """With `coefficients`: `logit`, `probit` or `linear`."""
    coefficients: Annotated[dict[_Text, _Estimate], Field(min_length=1)] | None = None
    """Each term's estimate, under its name in statsmodels, R, scikit-learn or Leadlift."""
    categories: Annotated[list[_Text], Field(max_length=2000)] | None = None
    """The columns whose levels are glued to their names, as in `sourceweb` or `source_web`."""
    reference_levels: dict[_Text, _Text] = Field({}, max_length=2000)
    """For a category, its level that has no coefficient. Omitted: any value that has none."""
    fill: dict[_Text, float] = Field({}, max_length=2000)
    """For a number, what a blank stands for. Omitted: 0, and once evaluated the median."""
    means: Annotated[dict[_Text, _Mean], Field(max_length=2000)] | None = None
    """For a number that was standardised, what was taken off it: a scaler's `mean_`."""
    scales: Annotated[dict[_Text, _Scale], Field(max_length=2000)] | None = None
    """And by what it was then divided: a scaler's `scale_`."""
    target: _Text | None = None
    """The column with the outcome. It can wait until the first evaluation."""
    positive: OutcomeValues | None = None
    """The outcome's values that were fitted as 1."""
    meaning: Meaning | None = None
    """Whether 1 is a `win` or a departure, `churn`."""
    id_column: _Text | None = None
    """The field to return with each score, and to log it under."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        given = self.model_dump(exclude_defaults=True, exclude={"name", "model"})
        if self.model is not None and given:
            raise ValueError(f"`model` is complete, and cannot be combined with `{min(given)}`")
        if self.model is None and not (self.kind and self.coefficients):
            raise ValueError("give `model`, or else `kind` and `coefficients`")
        if self.kind == "linear" and (self.positive or self.meaning):
            raise ValueError("`kind: linear` has no `positive` and no `meaning`")
        return self


def import_model(runtime: Runtime, body: ImportRequest) -> str:
    """Gives the new version's reference."""
    if body.model is not None:
        request, trained, lineage, origin = unpack(body.model, body.name)
        notes = [each for each in trained.figures.notes if each["code"] != "imported"]
        trained.figures.notes = [*notes, note("imported", f"It was imported from {origin}.")]
    else:
        assert body.coefficients
        if len(body.coefficients) > (most := runtime.settings.max_terms):
            finding = f"A model may have {most:,} terms (LEADLIFT_MAX_TERMS), and this has more."
            raise Problem("too_many_terms", finding, fields=["coefficients"])
        stated = body.model_dump(include={"name", "kind", "positive", "meaning", "id_column"})
        fixed = {
            "dataset_id": _NO_DATASET,
            "fit": "plain",
            "target": body.target or UNNAMED_OUTCOME,
        }
        request, lineage = (
            TrainRequest.model_validate(stated | fixed),
            Lineage(dataset_id=_NO_DATASET),
        )
        fit = ForeignFit(
            body.coefficients,
            body.categories,
            body.reference_levels,
            body.fill,
            body.means,
            body.scales,
        )
        trained = from_coefficients(fit, request)
    with runtime.database.write() as session:
        number = add_trained(runtime, session, request=request, trained=trained, lineage=lineage)
    return f"{body.name}@{number}"


def validate_on(
    runtime: Runtime, version: LoadedVersion, table: Table, rules: TrainRequest
) -> LoadedVersion:
    """Stores what imported coefficients learn from their first evaluation."""
    model = version.scorecard
    stated = None if rules.target == model.target else rules.target
    rules = rules.model_copy(update={"target": outcome_column(model, table, stated)})
    trained = validated(model, version.figures, table, rules)
    request = version.request.model_copy(update={"target": rules.target})
    with runtime.database.write() as session:
        lock_model(runtime, session, version.name)
        if (row := session.get(Version, version.id)) is None:
            raise not_found(version.reference)
        if row.recipe and row.recipe["unvalidated"]:
            write_findings(row, trained)
            row.request, row.revised_at = request.model_dump(mode="json"), utc_now()
    runtime.cache(Registry).refresh()
    return load_version(runtime, version.reference)
