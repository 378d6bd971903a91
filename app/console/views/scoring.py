"""Scores for a lead or a file, and the model's exports."""

from typing import get_args

from fastapi import APIRouter, Response

from app.api.datasets.service import open_table
from app.api.datasets.uploads import FileForm
from app.api.models.exporting import service as exports
from app.api.models.registry import load_version
from app.api.models.scoring import service
from app.api.models.scoring.stored_rows import scored_file
from app.console.addresses import address
from app.console.forms import choices
from app.console.forms.fields import Choice, Date, Field, Files, Number, Option, Text
from app.console.forms.form import Form, Hyperlink
from app.console.pages import form_page
from app.console.views.uploading import add_read_options, file_forms
from app.console.visit import Viewer
from app.engine.explaining.number_formats import number
from app.engine.features.encodings import CategoryEncoding
from app.engine.features.frame import Source
from app.engine.scorecard.scorecard import Scorecard
from app.engine.scorecard.sql.expressions import Dialect
from app.platform.web.downloads import csv_download

router = APIRouter(prefix="/console/models/{model}")

_UNKNOWN = "Not known"
_STORED_FILES = 20


@router.api_route("/score", methods=["GET", "POST"])
def try_a_lead(visit: Viewer, model: str) -> Response:
    version = load_version(visit.runtime, model)
    hint = f"With version {version.version} of {version.name}. Leave empty what you do not know."
    form = Form(visit, "Try one lead", hint=hint, button="Score")
    form.links.append(Hyperlink("Back to the model", address("models", version.reference)))
    sources = [source for source in version.scorecard.fields if not source.square_of]
    for source in sources:
        form.add(_field(version.scorecard, source))
    blank = dict.fromkeys(source.name for source in version.scorecard.fields)
    score = form.submit(dict, lambda lead: service.score_lead(version, blank | lead))
    span = f"in the next {unit}" if (unit := version.scorecard.clock_unit) else ""
    return form_page(visit, form, "score", score=score, meaning=version.figures.meaning, span=span)


@router.api_route("/score/file", methods=["GET", "POST"])
def score_a_file(visit: Viewer, model: str) -> Response:
    version = load_version(visit.runtime, model)
    hint = "You get your rows back with scores, grades and reasons. Only ids and scores are kept."
    form = Form(visit, f"Score a file with {version.name}", hint=hint, button="Download the scores")
    form.links.append(Hyperlink("Back to the model", address("models", version.reference)))
    needs = f"It needs the columns {', '.join(version.figures.features)}."
    form.add(Files("files", "File", hint=needs, required=True))
    add_read_options(form)

    def scores(files: list[FileForm]) -> Response:
        pieces = service.score_file(visit.runtime, version=version, form=files[0])
        return csv_download(pieces, "scores")

    if download := form.submit(file_forms, scores):
        return download
    stored = choices.newest_files(visit.runtime, having=version.figures.features)[:_STORED_FILES]
    return form_page(visit, form, "score_file", version=version, stored=stored)


@router.get("/score/files/{dataset_id}")
def score_a_stored_file(visit: Viewer, model: str, dataset_id: str) -> Response:
    version = load_version(visit.runtime, model)
    return csv_download(
        scored_file(visit.runtime, version, open_table(visit.runtime, dataset_id)), "scores"
    )


@router.get("/scorecard")
def download_scorecard(visit: Viewer, model: str) -> Response:
    return csv_download(exports.scorecard(load_version(visit.runtime, model)), "scorecard")


@router.api_route("/sql", methods=["GET", "POST"])
def show_sql(visit: Viewer, model: str) -> Response:
    version = load_version(visit.runtime, model)
    hint = "One query that scores a table inside your own database."
    form = Form(visit, f"{version.name} as SQL", hint=hint, button="Write the query")
    dialects = [Option(each, each.title()) for each in get_args(Dialect)]
    form.add(Choice("dialect", "Database", options=dialects, default="postgres", required=True))
    form.add(Text("table", "Table", default="leads", required=True))
    names = 'Only where they differ from the model\'s: {"Annual Revenue": "ANNUAL_REVENUE"}'
    form.add(Text("columns", "The table's names for the columns", hint=names))
    query = form.submit(
        exports.SqlRequest.model_validate, lambda asked: exports.sql(version, asked)
    )
    return form_page(visit, form, "sql", query=query)


def _field(model: Scorecard, source: Source) -> Field:
    name, label = (source.name,), source.name
    if source.type == "boolean":
        return Choice(
            name, label, options=[Option(True, "Yes"), Option(False, "No")], empty=_UNKNOWN
        )
    if source.type == "date":
        return Date(name, label)
    recipes = (equation.recipe.encodings for equation in model.equations.values())
    encodings = [each[source.name] for each in recipes if source.name in each]
    labels = [
        x for each in encodings if isinstance(each, CategoryEncoding) for x in each.named_levels
    ]
    if source.name == model.segment_by:
        labels += [segment.label for segment in model.segments.values()]
    if known := sorted(set(labels), key=str.lower):
        return Choice(name, label, options=[Option(each, each) for each in known], empty=_UNKNOWN)
    if source.type == "category":
        return Text(name, label)
    typical = [each.typical for each in encodings if not isinstance(each, CategoryEncoding)]
    return Number(name, label, hint=f"Typically {number(typical[0])}." if typical else "")
