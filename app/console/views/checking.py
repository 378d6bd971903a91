"""Judging a version, or two, on newer leads."""

from fastapi import APIRouter, Response

from app.api.models.checking import comparing, service
from app.api.models.checking.schemas import CompareRequest, Comparison, EvaluateRequest
from app.api.models.registry import load_version
from app.api.models.service import list_versions
from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.forms import choices, files
from app.console.forms.conditions import add_conditions_section
from app.console.forms.fields import Choice, Option
from app.console.forms.form import Form, Hyperlink
from app.console.forms.lists import add_file
from app.console.pages import form_page, see
from app.console.visit import Admin, Viewer, Visit
from app.platform.jobs.tables import Job
from app.platform.paging import Paging

router = APIRouter(prefix="/console/models")

_NEWEST = Paging(limit=choices.MOST_VALUES)


@router.api_route("/{model}/check", methods=["GET", "POST"])
def check(visit: Admin, model: str) -> Response:
    version = load_version(visit.runtime, model)
    hint = "See how it did on leads that it has not seen, and whether their columns have moved."
    form = Form(
        visit, f"Check {version.name}, version {version.version}", hint=hint, button="Check"
    )
    label = "Newer leads, with their outcomes if you have them"
    _add_newer_leads(visit, form, version, label, with_outcomes=False)
    found = form.submit(
        EvaluateRequest.model_validate,
        lambda request: service.evaluate_version(
            visit.runtime, reference=version.reference, request=request
        ),
    )
    return form_page(visit, form, "check", found=found)


@router.api_route("/{name}/compare", methods=["GET", "POST"])
def compare(visit: Viewer, name: str, after: str | None = None) -> Response:
    """`after` names a comparison that the worker has finished."""
    live = load_version(visit.runtime, name)
    versions, _ = list_versions(visit.runtime, name=live.name, paging=_NEWEST)
    ready = [each.version for each in versions if each.status == "ready"]
    options = [Option(n, f"Version {n}{' (live)' * (n == live.version)}") for n in ready]
    rival = next((number for number in ready if number != live.version), None)
    hint = (
        "Both are judged on the same leads. One that has learnt from them is refitted without them."
    )
    asked = comparing.asked_for(visit.runtime, after)[1] if after and not visit.posted else None
    title, earlier = (
        f"Compare two versions of {live.name}",
        asked.model_dump(mode="json") if asked else None,
    )
    form = Form(visit, title, hint=hint, button="Compare", earlier=earlier)
    form.add(
        Choice("versions.0", "One version", options=options, default=live.version, required=True)
    )
    form.add(Choice("versions.1", "The other", options=options, default=rival, required=True))
    newest = load_version(visit.runtime, f"{live.name}@{ready[0]}")
    _add_newer_leads(visit, form, newest, "Leads with their outcomes", with_outcomes=True)

    def compared(request: CompareRequest) -> Comparison | Job:
        return comparing.compare_versions(visit.runtime, name=live.name, request=request)

    found = compared(asked) if asked else form.submit(CompareRequest.model_validate, compared)
    if isinstance(found, Job):
        return see("jobs", found.id)
    return form_page(visit, form, "comparison", found=found, live=live)


def _add_newer_leads(
    visit: Visit, form: Form, version: LoadedVersion, label: str, *, with_outcomes: bool
) -> None:
    form.links.append(Hyperlink("All versions", address("models", version.name, "versions")))
    need = files.to_judge(version, with_outcomes=with_outcomes)
    if table := add_file(visit, form, label, need, upload="Upload a newer export"):
        add_conditions_section(form, table)
