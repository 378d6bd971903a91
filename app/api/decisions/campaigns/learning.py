"""What a model's earlier campaigns have measured."""

import sqlalchemy as sa

from app.api.decisions.tables import Campaign
from app.api.models.stored import LoadedVersion
from app.api.models.tables import DeletedModel
from app.engine.decisions.campaigns.anyway import pooled_anyway_share, with_level
from app.engine.decisions.campaigns.figures import MeasuredAnyway
from app.engine.decisions.campaigns.results_figures import ResultFigures
from app.platform.runtime import Runtime


def measured_anyway(runtime: Runtime, version: LoadedVersion) -> MeasuredAnyway | None:
    """From any of its versions. Uplift and retention count only added wins as it is."""
    if "win_chance" not in version.model.outputs or version.scorecard.treatments:
        return None
    figures = Campaign.figures
    namesake = sa.select(DeletedModel.last_version).filter_by(name=version.name).scalar_subquery()
    with_results = sa.select(Campaign.version, Campaign.request, figures).where(
        Campaign.model == version.name,
        Campaign.version > sa.func.coalesce(namesake, 0),
        figures["results", "dataset_id"].as_string().is_not(None),
        figures["outcome", "column"].as_string() == version.scorecard.target,
    )
    with runtime.database.read() as session:
        found = session.execute(with_results.order_by(Campaign.created_at)).all()
    # A list that was planned twice and given the same outcomes twice is one test.
    tests = {
        (asked["dataset_id"], str(asked.get("where")), results["request"]["dataset_id"]): (
            number,
            ResultFigures.model_validate(results),
            (made.get("measured_anyway") or {}).get("level", 1.0),
        )
        for number, asked, made in found
        if (results := made["results"]) and not (made.get("retention") or made.get("treatments"))
    }.values()
    measured = pooled_anyway_share([results for _, results, _ in tests])
    own = [(results, level) for number, results, level in tests if number == version.version]
    return measured and with_level(measured, own)
