"""A version as one JSON document, and back. It holds what the database does: no lead's row."""

import base64
import zlib
from collections.abc import Iterator
from hashlib import sha256
from importlib.metadata import version as release_of
from typing import Any, Literal, NamedTuple

import numpy as np
import orjson
import polars as pl
import sqlalchemy as sa
from pydantic import Field, TypeAdapter, ValidationError

from app.api.datasets.lineage import Lineage
from app.api.models.references import find_ready_version
from app.api.models.schemas import TrainRequest
from app.api.models.stored import read_held_out, with_estimates
from app.api.models.tables import CoefficientRow
from app.engine.decisions.soundness import check_recipe, require, try_out
from app.engine.families.family import Trained
from app.engine.families.imported.coefficients import MOST_COEFFICIENTS
from app.engine.families.registry import ModelFigures
from app.engine.features.recipe import Recipe
from app.engine.stats.held_out import HeldOut
from app.engine.training.effects import MarginalEffect
from app.engine.training.figures import Coefficient
from app.errors import Problem
from app.platform.runtime import Runtime
from app.platform.schemas import Answer

FORMAT = "leadlift-model"
# It goes up with each migration that reshapes what a version stores.
FORMAT_VERSION = 1
# Of one array of held-out scores, unpacked. Training keeps a small part of this.
_MOST_NUMBERS = 20_000_000
_STORED_AS_JSON = ("request", "figures", "lineage", "recipe", "effects")
_EFFECTS = TypeAdapter(dict[str, list[MarginalEffect]])


class PlacedCoefficient(Coefficient):
    equation: str = Field(description="`main`, or the name of a further equation.")
    position: int = Field(ge=0, description="Its place in that equation.")


class PackedArray(Answer):
    type: Literal["float64", "int64"]
    """The type of its numbers, which are little-endian."""
    shape: list[int] = Field(min_length=1, max_length=2)
    """Its rows and, if it has them, its columns."""
    data: str
    """Its bytes, packed with zlib and written in Base64."""


class ModelFile(Answer):
    format: Literal["leadlift-model"]
    """Says what this document is."""
    format_version: int
    """A release reads the formats of those before it."""
    exported_by: str
    """The release of Leadlift that wrote it."""
    name: str
    """The model's name where it was exported."""
    version: int
    """Its version there."""
    request: dict[str, Any]
    """What was asked for in training."""
    figures: dict[str, Any]
    """What training reported."""
    lineage: dict[str, Any]
    """Where its data came from, with no rows."""
    recipe: dict[str, Any]
    """How a lead's fields become terms, and a score becomes a grade."""
    coefficients: list[PlacedCoefficient] = Field(min_length=1, fail_fast=True)
    """The estimates of every equation."""
    effects: dict[str, Any]
    """The marginal effects, by equation."""
    held_out: dict[str, PackedArray | bool | float]
    """Held-out scores beside their outcomes, with no id and no field. Promises rest on them."""
    field_order: list[list[str]]
    """For each object in the parts above, its fields in order. Other programs may sort them, and
    a score's last digit depends on the order in which its columns are added up."""
    checksum: str
    """Of all the rest. A changed model would claim a validation that was not its own."""


class Unpacked(NamedTuple):
    request: TrainRequest
    trained: Trained[Any]
    lineage: Lineage
    origin: str


def export_model(runtime: Runtime, reference: str) -> ModelFile:
    with runtime.database.read() as session:
        row = find_ready_version(session, reference)
        own = sa.select(CoefficientRow).filter_by(version_id=row.id).order_by(CoefficientRow.number)
        parts = {name: getattr(row, name) for name in _STORED_AS_JSON}
        held_out = vars(read_held_out(row.held_out or b""))
        file = ModelFile(
            format="leadlift-model",
            format_version=FORMAT_VERSION,
            exported_by=release_of("leadlift"),
            name=row.name,
            version=row.version,
            **parts,
            coefficients=[
                PlacedCoefficient.model_validate(each, from_attributes=True)
                for each in session.scalars(own)
            ],
            held_out={name: _packed(each) for name, each in held_out.items()},
            field_order=[list(each) for each in _objects_in(parts)],
            checksum="",
        )
    file.checksum = checksum_of(file.model_dump(mode="json"))
    return file


def checksum_of(document: dict[str, Any]) -> str:
    content = _canonical({name: part for name, part in document.items() if name != "checksum"})
    return sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).hexdigest()


def unpack(document: dict[str, Any], name: str) -> Unpacked:
    """Whatever is wrong with it is a refusal, so that only a model that works is stored."""
    if document.get("format") != FORMAT:
        raise _invalid("it is not an export of a Leadlift model")
    if document.get("format_version") != FORMAT_VERSION:
        raise Problem(
            "unknown_model_format",
            f"This release reads model files of format {FORMAT_VERSION}, and this one has another. "
            "Import it with the release that exported it, or a later one.",
            fields=["model"],
        )
    try:
        require(document.get("checksum") == checksum_of(document), "it was changed or damaged")
        with np.errstate(all="ignore"):
            return _unpacked(ModelFile.model_validate(document), name)
    except ValidationError as error:
        first = error.errors()[0]
        raise _invalid(f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}") from None
    except MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        is_ours = type(error) is ValueError
        raise _invalid(str(error)[:200] if is_ours else "its parts do not fit together") from None


def _unpacked(file: ModelFile, name: str) -> Unpacked:
    objects = _objects_in({part: getattr(file, part) for part in _STORED_AS_JSON})
    for fields, order in zip(objects, file.field_order, strict=False):
        fields.update({field: fields.pop(field) for field in order if field in fields})
    request = TrainRequest.model_validate(file.request | {"name": name})
    coefficients: dict[str, dict[int, Coefficient]] = {}
    for each in file.coefficients:
        require(np.isfinite(each.estimate), "a coefficient is not a number")
        own = Coefficient.model_validate(each.model_dump())
        coefficients.setdefault(each.equation, {})[each.position] = own
    width = 0
    for equation in file.recipe.get("equations", {}).values():
        check_recipe(recipe := Recipe.model_validate(equation["recipe"]))
        width += recipe.width
    places = max(width, *(each.position for each in file.coefficients))
    require(places <= MOST_COEFFICIENTS, "it has too many coefficients")

    model = request.family.model.model_validate(with_estimates(file.recipe, file.coefficients))
    require(model.outputs <= request.family.outputs, "it is not of the kind that its request says")
    held_out: dict[str, Any] = {key: _unpacked_array(each) for key, each in file.held_out.items()}
    figures, effects = (
        ModelFigures.model_validate(file.figures),
        _EFFECTS.validate_python(file.effects),
    )
    trained = Trained(model, figures, coefficients, effects, HeldOut(**held_out))
    try_out(trained)
    lineage = Lineage.model_validate(file.lineage)
    for source in lineage.walk():
        source.parts()
    return Unpacked(request, trained, lineage, f"'{file.name[:100]}', version {file.version}")


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    """In a sequence that does not depend on the order of their fields."""
    if isinstance(value, dict):
        yield value
        value = [value[field] for field in sorted(value)]
    if isinstance(value, list):
        for each in value:
            yield from _objects_in(each)


def _canonical(value: Any) -> Any:
    """Other programs write 1.0 as 1, and may put an object's fields in another order."""
    match value:
        case dict():
            return {_canonical(key): _canonical(each) for key, each in value.items()}
        case list():
            return list(map(_canonical, value))
        case str():
            require("\0" not in value, "it holds a NUL character")
            return value
        case bool() | None:
            return value
        case _:
            require(np.isfinite(number := float(value) + 0.0), "a number is too large")
            return number


def _packed(value: Any) -> PackedArray | bool | float:
    if not isinstance(value, np.ndarray):
        return value if isinstance(value, bool) else float(value)
    is_float = value.dtype.kind == "f"
    data = zlib.compress(value.astype("<f8" if is_float else "<i8").tobytes(), 1)
    return PackedArray(
        type="float64" if is_float else "int64",
        shape=list(value.shape),
        data=base64.b64encode(data).decode(),
    )


def _unpacked_array(packed: PackedArray | bool | float) -> Any:
    if not isinstance(packed, PackedArray):
        return packed
    size = int(np.prod(packed.shape, dtype=object))
    require(0 <= size <= _MOST_NUMBERS, "its held-out scores are too many")
    data = zlib.decompressobj().decompress(base64.b64decode(packed.data), 8 * size + 1)
    kind = "<f8" if packed.type == "float64" else "<i8"
    return np.frombuffer(data, kind).reshape(packed.shape)


def _invalid(why: str) -> Problem:
    finding = f"This model file cannot be used: {why}. Export it again."
    return Problem("invalid_model_file", finding, fields=["model"])
