"""A model to take to another installation, and one that comes from elsewhere."""

import csv
from typing import Any

import orjson
from fastapi import APIRouter, Response

from app.api.models.exporting import routes as exporting
from app.api.models.exporting.importing import ImportRequest, import_model
from app.console.forms.fields import Choice, Files, LongText, Option, Text
from app.console.forms.form import Form
from app.console.pages import form_page, see
from app.console.visit import Admin, Viewer
from app.errors import Problem
from app.platform.settings import Settings
from app.platform.web.bodies import check_json

router = APIRouter(prefix="/console")

_SOURCES = [
    Option(
        "export", "An export from Leadlift", "It keeps its scores, its report and its promises."
    ),
    Option(
        "coefficients", "Coefficients from another tool", "Such as statsmodels, R or scikit-learn."
    ),
]
_KINDS = [Option("logit", "Logit"), Option("probit", "Probit"), Option("linear", "Linear")]


@router.get("/models/{model}/export")
def export(visit: Viewer, model: str) -> Response:
    return exporting.export_model(visit.runtime, model)


@router.api_route("/import", methods=["GET", "POST"])
def bring_a_model(visit: Admin) -> Response:
    form = Form(visit, "Import a model", button="Import")
    form.add(Text("name", "Its name here", hint="A name in use gets a new version.", required=True))
    source = Choice(
        "source", "It is", options=_SOURCES, default="export", required=True, in_sight=True
    )
    if form.add(source) == "coefficients":
        _add_coefficients(form)
    else:
        form.add(Files("model", "The exported file", required=True))

    def check(sent: dict[str, Any]) -> ImportRequest:
        del sent["source"]
        if files := sent.get("model"):
            sent["model"] = _document(files[0].file, visit.runtime.settings)
        for name in ("coefficients", "fill", "reference_levels", "means", "scales"):
            if name in sent:
                sent[name] = {} if sent[name].strip() == "-" else _pairs(sent[name], name)
        if "categories" in sent:
            names = filter(None, map(str.strip, sent["categories"].splitlines()))
            sent["categories"] = [each for each in names if each != "-"]
        return ImportRequest.model_validate(sent)

    if reference := form.submit(check, lambda body: import_model(visit.runtime, body)):
        return see("models", reference)
    return form_page(visit, form)


def _add_coefficients(form: Form) -> None:
    form.add(Choice("kind", "Kind", options=_KINDS, default="logit", required=True))
    hint = "A term and its estimate on each line, such as: C(source)[T.web] -0.4"
    form.add(LongText("coefficients", "Coefficients", hint=hint, required=True))
    form.add(Text("target", "The outcome's column", hint="It can wait until you check the model."))
    form.section("If the names leave it open", folded=True)
    hint = "For names such as sourceweb or source_web: a column on each line, or - for none."
    form.add(LongText("categories", "Categories", hint=hint))
    hint = "A category and its level with no coefficient on each line, such as: source, event"
    form.add(LongText("reference_levels", "Reference levels", hint=hint))
    hint = "A column and the number that its blanks stand for on each line."
    form.add(LongText("fill", "Blank numbers", hint=hint))
    hint = "A column and what a scaler took off it on each line, or - for none."
    form.add(LongText("means", "Means", hint=hint))
    hint = "A column and by what a scaler divided it on each line, or - for none."
    form.add(LongText("scales", "Scales", hint=hint))
    form.add(Text("id_column", "The leads' id", hint="It is returned and logged with each score."))


def _document(file: Any, settings: Settings) -> Any:
    if len(content := file.read(settings.max_json_bytes + 1)) > settings.max_json_bytes:
        finding = f"The file has more than {settings.max_json_bytes:,} bytes."
        raise Problem("body_too_large", finding, fields=["model"], status=413)
    try:
        check_json(content, settings)
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        finding = "This file is not an export of a Leadlift model."
        raise Problem("invalid_model_file", finding, fields=["model"]) from None


def _pairs(text: str, field: str) -> dict[str, str]:
    """As a table is pasted: two cells of a spreadsheet or a CSV, or as Python and R print them."""
    pairs: dict[str, str] = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("dtype:"):
            continue
        splits = (line.split("\t"), next(csv.reader([line])), line.rsplit(None, 1))
        cells = next((each for each in splits if len(each) == 2 and _is_whole(each[0])), None)
        if cells is None or (name := cells[0].strip()) in pairs:
            finding = f"The line {line[:100]!r} must hold a new name, and then one value."
            raise Problem("invalid_request", finding, fields=[field])
        pairs[name] = cells[1].strip()
    return pairs


def _is_whole(name: str) -> bool:
    return name.count("(") == name.count(")") and name.count("[") == name.count("]")
