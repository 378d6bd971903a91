"""The bases of request and answer bodies."""

from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic_core import CoreSchema

_MOST_FIELDS = 200  # Far more than any request has.


def _fail_fast(schema: Any) -> None:
    if schema["type"] == "list":
        schema["fail_fast"] = True
    inner = [schema[key] for key in ("schema", "items_schema") if key in schema]
    for part in (*inner, *schema.get("fields", {}).values()):
        _fail_fast(part)


def in_words(rule: str) -> WrapValidator:
    """Answers a text that fails its field's pattern with the rule that the pattern stands for."""

    def check(value: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(value)
        except ValidationError as error:
            if error.errors()[0]["type"] == "string_pattern_mismatch":
                raise ValueError(rule) from None
            raise

    return WrapValidator(check)


class RequestBody(BaseModel):
    """Refuses unknown fields, NaN and Infinity.

    An error takes a thousand times the memory of the `1,` that causes it, so each list stops at
    its first bad item, and a flood of unknown fields is one error.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        schema = handler(source)
        _fail_fast(schema)
        return schema

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, value: object) -> object:
        if isinstance(value, dict) and len(value) > _MOST_FIELDS:
            raise ValueError(f"There are {len(value):,} fields; /docs lists those that it takes")
        return value

    @field_validator("*")
    @classmethod
    def _storable(cls, value: object) -> object:
        if isinstance(value, str) and "\0" in value:
            raise ValueError("Text cannot hold a NUL character")
        return value


class Answer(BaseModel):
    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)
