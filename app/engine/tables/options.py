"""What a user may say about a file, and how it was read in the end."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, field_validator

DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
FileFormat: TypeAlias = Literal["csv", "workbook", "html", "parquet", "json", "sql"]

_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_SPELLED_OUT |= {"space": " ", "dot": ".", "point": ".", "day_first": "dmy", "month_first": "mdy"}
# The two control characters that exports use, which nobody can type.
_SPELLED_OUT |= {"\\x01": "\x01", "\\x1f": "\x1f"}
# Without an example, the docs page would fill each field with a value of its own.
_LEFT_EMPTY = [""]


class ReadOptions(BaseModel):
    """Everything here is worked out from the file unless it is given."""

    model_config = ConfigDict(extra="forbid")

    encoding: str | None = Field(
        None,
        examples=_LEFT_EMPTY,
        max_length=40,
        description="Needed unless the text is UTF-8, UTF-16 or Windows-1252: cp1250, shift_jis…",
    )
    separator: str | None = Field(
        None,
        examples=_LEFT_EMPTY,
        description="The character between cells, such as `;`. Write `tab` for a tab.",
    )
    escape: Literal["backslash"] | None = Field(
        None,
        examples=_LEFT_EMPTY,
        description='`backslash` for a database export that writes a quote as \\" and not twice.',
    )
    decimal: DecimalMark | None = Field(
        None,
        examples=_LEFT_EMPTY,
        description="The decimal mark, for numbers such as 1,234 that read two ways.",
    )
    date_order: DateOrder | None = Field(
        None,
        examples=_LEFT_EMPTY,
        description="Whether 01/02/2026 is 1 February (dmy) or January 2 (mdy).",
    )
    sheet: str | None = Field(
        None,
        examples=_LEFT_EMPTY,
        max_length=100,
        description="A workbook's sheet, by name or by number from 1.",
    )
    header_row: int | None = Field(
        None,
        examples=_LEFT_EMPTY,
        ge=0,
        le=1000,
        description="The row with the column names, from 1; 0 if none has.",
    )

    @field_validator("encoding", "sheet", "header_row", mode="before")
    @classmethod
    def _empty_is_not_given(cls, value: object) -> object:
        return None if value == "" else value

    @field_validator("separator", "escape", "decimal", "date_order", mode="before")
    @classmethod
    def _accept_words(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return _SPELLED_OUT.get(value.lower(), value.lower()) or None

    @field_validator("separator")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None:
            return None
        if len(value) != 1 or not value.isascii() or value.isalnum() or value in '"\r\n\0':
            raise ValueError("give one punctuation character, or `tab`")
        return value


class ReadAs(BaseModel):
    """How the file was read."""

    format: FileFormat = Field(description="The kind of file, told from its content, or `sql`.")
    gzip: bool = Field(False, description="Whether it came compressed.")
    encoding: str | None = Field(None, description="The encoding of a text file.")
    separator: str | None = Field(None, description="The character between a CSV's cells.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark, if the file has one.")
    date_order: DateOrder | None = Field(None, description="The date order that you gave.")
    sheet: str | None = Field(None, description="The sheet taken from a workbook.")
    header_row: int | None = Field(None, description="The row that holds the column names.")
