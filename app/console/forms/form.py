"""A form is built field by field, so that an answer can decide which fields follow.

form = Form(visit, "Train a model", button="Train")
if target := form.add(Choice("target", options=columns, required=True)):
    form.add(Ticks("positive", options=values_of(target), depends_on=["target"]))
version = form.submit(TrainBody.model_validate, start_training)
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError
from starlette.datastructures import FormData, UploadFile

from app.console.addresses import address
from app.console.forms.fields import (
    Choice,
    Field,
    Files,
    Number,
    Option,
    Path,
    Ticks,
    WithOptions,
    decoded,
    fingerprint,
    names_a_file,
    path_of,
)
from app.console.forms.mistakes import in_plain_words, is_our_own, with_labels
from app.console.forms.new_files import NewFiles
from app.console.visit import Visit
from app.console.wording import LABELS, VALUE_LABELS, as_asked
from app.errors import Problem
from app.platform.faults import as_problem

Body = TypeVar("Body")
T = TypeVar("T")

_SETTLED_AT_UPLOAD = ("ambiguous_date", "ambiguous_number")


class Hyperlink(NamedTuple):
    label: str
    address: str


@dataclass
class Section:
    title: str = ""
    hint: str = ""
    folded: bool = False
    fields: list[Field] = field(default_factory=list)


class Form:
    """`earlier` is a request to start from. It travels with the form, and so outlasts its job.

    A new upload goes into `dataset_id`. With `several_files`, it replaces only a file like it.
    """

    def __init__(
        self,
        visit: Visit,
        title: str,
        *,
        button: str,
        hint: str = "",
        earlier: Mapping[str, Any] | None = None,
        several_files: bool = False,
    ) -> None:
        self.title, self.button, self.hint = title, button, hint
        self.sections = [Section()]
        self.links: list[Hyperlink] = []
        self.status = 200
        # What keeps a field from offering its choices, such as a database that is down.
        self.warnings: list[str] = []
        self._posted = posted = visit.posted or FormData()
        self._is_submitted = visit.posted is not None and "refresh" not in posted
        self.is_fresh = visit.posted is None
        # The script has brought back what was typed before a reload, a detour or a sign-in.
        self.is_restored = posted.get("refresh") == "restore"
        # What has just happened, such as that the job was cancelled.
        self.news = ""
        self._new_files, self._has_several_files = NewFiles(visit), several_files
        self._has_new_fields = False
        self._values: dict[Path, Any] = {}
        self.earlier = _object_in(posted, "earlier") if "earlier" in posted else dict(earlier or {})
        # What the service asked stays at the top until it asks something else.
        self.question = str(posted.get("question", ""))
        self._asked = set(posted.getlist("asked"))
        # By field: each question for which the view has no field of its own.
        self.offers = _object_in(posted, "offers")
        # By a refusal's code: where to go if this form cannot answer it.
        self.remedies: dict[str, Hyperlink] = {}
        self.remedy: Hyperlink | None = None

    @property
    def fields(self) -> Iterator[Field]:
        return (each for section in self.sections for each in section.fields)

    @property
    def notices(self) -> list[str]:
        return list(filter(None, [self.news, *self._new_files.notices]))

    def section(self, title: str, hint: str = "", *, folded: bool = False) -> None:
        self.sections.append(Section(title, hint, folded))

    def warn(self, warning: str) -> None:
        self.warnings += [warning] * (warning not in self.warnings)

    def add(self, field: Field) -> Any:
        """Gives the field's value, or None if it is empty or cannot be read."""
        field.key, posted_as = self._keys_of(field)
        offered = self._posted.get(f"shown-{posted_as}")
        if isinstance(field, Files):
            sent = self._posted.getlist(field.key)
            field.value = [f for f in sent if isinstance(f, UploadFile) and f.filename] or None
        elif offered is None:
            self._has_new_fields = True
            field.show(self._earlier_value(field.path, field.depends_on, field.default))
        else:
            try:
                field.enter(list(map(str, self._posted.getlist(posted_as))), str(offered))
            except ValueError as error:
                field.error = str(error) if self._is_submitted else ""
        if isinstance(field, Choice) and names_a_file(field.path):
            is_free = field.value is None or not self._has_several_files
            self._new_files.offer_to(field, takes_any=field.path == ("dataset_id",) and is_free)
        if self._is_submitted and offered is not None and field.required and field.value is None:
            field.error = field.error or "This is needed."
        self.sections[-1].fields.append(field)
        self.set(field.path, field.value)
        return field.value

    def set(self, name: str | Path, value: Any) -> None:
        """Puts a value into the request with no field for it. None takes one out."""
        self._values[path_of(name)] = value

    def value_of(self, name: str | Path) -> Any:
        return self._values.get(path_of(name))

    def carry(self, name: str | Path, *, depends_on: str | Path) -> None:
        """Keeps a value of the earlier request, for as long as the one it belongs to stays."""
        self.set(name, self._earlier_value(path_of(name), [depends_on], default=None))

    def slots(self, name: str, most: int) -> range:
        """The places of a list: those in use, and one more. `name` is like `joins.{}.key`."""
        answered = {key.rpartition("-")[0] for key, text in self._posted.multi_items() if text}
        paths = [path_of(name.format(place)) for place in range(most)]
        used = [
            place
            for place, path in enumerate(paths)
            if _stem(path) in answered or _find(self.earlier, path) is not None
        ]
        return range(min(max(used, default=-1) + 2, most))

    def submit(self, check: Callable[[dict[str, Any]], Body], act: Callable[[Body], T]) -> T | None:
        """What `act` gives, or None if the form has to be shown, with any refusal on it."""
        self._add_offered_fields()
        if not self._is_submitted:
            return None
        if self.errors:
            self.status = 422
        elif self._has_new_fields:
            self.ask(Problem("new_fields", "Your answers led to more. Check them, and go on."))
        else:
            try:
                try:
                    body = check(_nested(self._values))
                except ValidationError as error:
                    self._show_mistakes(error.errors())
                    return None
                done = act(body)
            except Exception as error:  # Even if the database is down, nothing typed is lost.
                self.ask(as_problem(error))
            else:
                self.question, self._asked = "", set()
                return done
        return None

    def ask(self, problem: Problem) -> None:
        """Shows a refusal, together with the fields that answer it."""
        self.status = problem.status if self._is_submitted else 200
        self.remedy = self.remedies.get(problem.code)
        self.question = "\n".join(map(as_asked, problem.questions)) or problem.finding
        for each in problem.questions:
            has_a_place = self._fields_named(each["field"]) or self.value_of(each["field"])
            if each.get("choices") and not has_a_place and problem.code not in _SETTLED_AT_UPLOAD:
                self.offers[each["field"]] = each
        self._add_offered_fields()
        self.question = with_labels(self.question, lambda x: self._own_label(x) or LABELS.get(x))
        self._asked = set()
        for name in problem.fields:
            namesakes = self._fields_named(name)
            unanswered = [each for each in namesakes if each.value is None]
            self._asked |= {_stem(each.path) for each in unanswered or namesakes}
        if problem.code in _SETTLED_AT_UPLOAD and not self._asked:
            self.remedy = Hyperlink("Upload the file again", address("upload"))

    @property
    def errors(self) -> list[Field]:
        return [each for each in self.fields if each.error]

    @property
    def first_gap(self) -> Field | None:
        """Where to put the cursor on a form that has just been opened."""
        gaps = (each for each in self.fields if each.required and each.value is None)
        return next(gaps, None) if self.is_fresh and not self.question else None

    @property
    def asked(self) -> list[str]:
        return sorted(map(str, self._asked))

    def is_asked(self, field: Field) -> bool:
        paths = [field.path, *map(path_of, field.depends_on[-1:] if field.required else ())]
        return any(_stem(path) in self._asked for path in paths)

    def is_open(self, section: Section) -> bool:
        return any(
            each.error or each.value not in (None, each.default)
            for each in section.fields
            if not self.is_asked(each)
        )

    def _keys_of(self, field: Field) -> tuple[str, str]:
        """Its name on the page, and the name under which its answer was posted.

        The name holds the answers that the field depends on, so that it lapses with them.
        """
        files = [self.value_of(each) for each in field.depends_on if names_a_file(each)]
        others = [self.value_of(each) for each in field.depends_on if not names_a_file(each)]
        start = f"{_stem(field.path)}-{fingerprint(*others)}"
        if not files:
            return start, start
        key = start + fingerprint(*files)
        if isinstance(field, WithOptions):
            for name in (each for each in self._posted if each.startswith(start)):
                if field.offers(list(map(str, self._posted.getlist(name)))):
                    return key, name
        return key, key

    def _fields_named(self, name: str) -> list[Field]:
        """Those that fill this part of the request, at any depth."""
        path = path_of(name)
        return [each for each in self.fields if name in each.path or each.path[: len(path)] == path]

    def _add_offered_fields(self) -> None:
        for name, asked in self.offers.items():
            values = asked.get("choices") if isinstance(asked, dict) else None
            if not isinstance(values, list) or self._fields_named(name):
                continue
            plain = [each for each in values if isinstance(each, str | int | float)]
            options = [Option(each, VALUE_LABELS.get(each) or str(each)) for each in plain]
            label = _label(str(path_of(name)[-1]))
            if asked.get("several"):
                # Once it has been asked, to tick none is an answer.
                likely = [each for each in plain if each in (asked.get("suggested") or ())]
                self.set(name, self.add(Ticks(name, label, options=options, default=likely)) or [])
            else:
                self.add(Choice(name, label, options=options, empty="Ask me if it matters"))

    def _earlier_value(self, path: Path, depends_on: Sequence[str | Path], default: Any) -> Any:
        for premise in map(path_of, depends_on):
            if self._values.get(premise) != _find(self.earlier, premise):
                return default
        return _find(self.earlier, path, default)

    def _show_mistakes(self, errors: Sequence[Mapping[str, Any]]) -> None:
        """Each of pydantic's errors goes beside its field, or else to the top."""
        homeless = []
        for error in errors:
            place = error["loc"]
            field = self._field_at(place)
            words = in_plain_words(error, _writer(field))
            message = with_labels(words, lambda name: self._own_label(name) or _label(name))
            if field:
                field.error = field.error or message
            elif is_our_own(error) or not place:
                homeless.append(message)
            else:
                name = str(place[-1] if isinstance(place[-1], str) else place[0])
                homeless.append(f"{self._own_label(name) or _label(name)}: {message}")
        self.status, self.question, self._asked = 422, "\n".join(dict.fromkeys(homeless)), set()

    def _field_at(self, place: Path) -> Field | None:
        """In a union, pydantic puts the member's name first. A view may nest its fields too."""
        found = (
            each
            for start in range(len(place))
            for each in self.fields
            if each.path == place[start : start + len(each.path)]
        )
        return next(found, None)

    def _own_label(self, name: str) -> str | None:
        return next((each.label for each in self._fields_named(name)), None)


def _writer(field: Field | None) -> Callable[[Any], str]:
    """Writes a value as this field would show it."""
    if isinstance(field, Number):
        return lambda value: field.write(value) + "%" * (field.unit == "%")
    return str


def _label(name: str) -> str:
    return LABELS.get(name) or name.replace("_", " ").capitalize()


def _stem(path: Path) -> str:
    """Safe as an id and as a field's name, whatever the user's columns are called."""
    return f"f{fingerprint(path)}"


def _object_in(posted: FormData, name: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(found := decoded(str(posted.get(name))), dict):
            return found
    return {}


def _find(request: Any, path: Path, default: Any = None) -> Any:
    try:
        for part in path:
            request = request[part]
    except (LookupError, TypeError):
        return default
    return request


def _nested(values: Mapping[Path, Any]) -> Any:
    """Numbered places become a list, without the empty ones."""
    groups: dict[str | int, dict[Path, Any]] = {}
    for path, value in values.items():
        if value is not None:
            groups.setdefault(path[0], {})[path[1:]] = value
    parts = {name: rest[()] if () in rest else _nested(rest) for name, rest in groups.items()}
    return list(parts.values()) if any(isinstance(name, int) for name in parts) else parts
