"""Scores for a lead or a file, and the model's scorecard."""

from fastapi import APIRouter, Response

from app.api.datasets.service import open_table
from app.api.datasets.uploads import FileForm
from app.api.models.exporting import service as exports
from app.api.models.registry import load_version
from app.api.models.scoring import service
from app.api.models.scoring.stored_rows import scored_file
from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.forms import files
from app.console.forms.fields import Files
from app.console.forms.form import Form, Hyperlink
from app.console.forms.lead import BLANKS, add_lead
from app.console.pages import form_page
from app.console.views.uploading import add_read_options, file_forms
from app.console.visit import Viewer
from app.platform.web.downloads import csv_download, without_extension

router = APIRouter(prefix="/console/models/{model}")

_STORED_FILES = 20


@router.api_route("/score", methods=["GET", "POST"])
def try_a_lead(visit: Viewer, model: str) -> Response:
    version = load_version(visit.runtime, model)
    hint = f"With version {version.version} of {version.name}. {BLANKS}"
    form = Form(visit, "Try one lead", hint=hint, button="Score")
    form.links.append(Hyperlink("Back to the model", address("models", version.reference)))
    add_lead(visit.runtime, form, version)
    score = form.submit(dict, lambda sent: service.score_lead(version, sent["lead"]))
    span = f"in the next {unit}" if (unit := version.scorecard.clock_unit) else ""
    return form_page(visit, form, "score", score=score, meaning=version.figures.meaning, span=span)


@router.api_route("/score/file", methods=["GET", "POST"])
def score_a_file(visit: Viewer, model: str) -> Response:
    version = load_version(visit.runtime, model)
    hint = "You get your rows back with scores, grades and reasons. Only ids and scores are kept."
    form = Form(visit, f"Score a file with {version.name}", hint=hint, button="Download the scores")
    form.links.append(Hyperlink("Back to the model", address("models", version.reference)))
    needs = f"It needs the columns {', '.join(version.columns)}."
    form.add(Files("files", "File", hint=needs, required=True))
    add_read_options(form)

    def scores(sent: list[FileForm]) -> Response:
        pieces = service.score_file(visit.runtime, version=version, form=sent[0])
        return csv_download(pieces, _name_of_scores(sent[0].file.filename, version))

    if download := form.submit(file_forms, scores):
        return download
    stored = files.fitting(visit.runtime, files.to_score(version))[:_STORED_FILES]
    return form_page(visit, form, "score_file", version=version, stored=stored)


@router.get("/score/files/{dataset_id}")
def score_a_stored_file(visit: Viewer, model: str, dataset_id: str) -> Response:
    version, table = load_version(visit.runtime, model), open_table(visit.runtime, dataset_id)
    pieces = scored_file(visit.runtime, version, table)
    return csv_download(pieces, _name_of_scores(table.name, version))


@router.get("/scorecard")
def download_scorecard(visit: Viewer, model: str) -> Response:
    version = load_version(visit.runtime, model)
    name = f"{version.name} v{version.version} - scorecard"
    return csv_download(exports.scorecard(version), name)


def _name_of_scores(file_name: str | None, version: LoadedVersion) -> str:
    return f"{without_extension(file_name)} - scores by {version.name}"
