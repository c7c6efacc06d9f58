"""The `source` block of a rule file: where the data comes from, and how to read it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from assay.columns import PORTABLE_TYPES, Portable, portable_type
from assay.fields import Strict, Text, as_written, listed, problem_at

Format = Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx"]

DATE_CODES = {
    "%Y": r"\d{4}",
    "%y": r"\d\d",
    "%m": r"(?:0?[1-9]|1[0-2])",
    "%d": r"(?:0?[1-9]|[12]\d|3[01])",
    "%j": r"\d{1,3}",
    "%b": r"[A-Za-z]{3}",
    "%B": r"[A-Za-z]{3,9}",
    "%a": r"[A-Za-z]{3}",
    "%A": r"[A-Za-z]{6,9}",
    "%H": r"\d\d?",
    "%I": r"\d\d?",
    "%M": r"\d\d",
    "%S": r"\d\d",
    "%f": r"\d{1,6}",
    "%p": r"[AaPp][Mm]",
    "%z": r"(?:Z|[+-]\d\d(?::?\d\d)?)",
}


def _readable_type(word: object) -> Portable:
    kind = portable_type(word)
    if kind == "other":
        raise ValueError("a column cannot be read as 'other'; use text.")
    return kind


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"'{name}' is not an encoding; write one such as utf-8, windows-1252 or shift_jis.") from None
    return name


def _delimiter(written: str) -> str:
    delimiter = "\t" if written in ("tab", r"\t") else written
    if len(delimiter) != 1 or delimiter in '"\r\n\0':
        raise ValueError("a delimiter is one character other than a quote or a line end, or the word tab.")
    return delimiter


def _date_format(written: str) -> str:
    codes = set(re.findall("%.?", written))
    if not codes & {"%Y", "%y"} or not codes <= DATE_CODES.keys():
        raise ValueError(
            f"'{written}' is not a date format; write one with a year, such as \"%d/%m/%Y\", "
            f"from the codes {' '.join(DATE_CODES)}."
        )
    return written


def _null_values(values: Any) -> list[Any]:
    """YAML reads a bare `null` or `NULL` as no value at all, so its spelling is lost."""
    if None in listed(values):
        raise ValueError('YAML reads a bare null as nothing; put it in quotes, as in ["NULL"].')
    return [as_written(value) for value in listed(values)]


_Type = Annotated[
    Portable, BeforeValidator(_readable_type), WithJsonSchema({"type": "string", "examples": PORTABLE_TYPES[:-1]})
]
_NullValues = Annotated[
    list[str], BeforeValidator(_null_values), WithJsonSchema({"type": ["array", "string", "number"]})
]


class Source(Strict):
    """Where a table's data comes from, and how to read it."""

    path: Text | None = Field(None, min_length=1, description="A file, glob or URL; relative to the rule file.")
    python: str | None = Field(None, description="module:function, which returns or yields DataFrames.")
    url_env: str | None = Field(None, description="The environment variable that holds a Postgres URL.")
    table: Text | None = Field(None, description="With url_env: the table or view to read.")
    query: str | None = Field(None, description="With url_env: one SELECT, in Postgres's dialect.")

    null_values: _NullValues = Field([], description="Values that mean missing, besides an empty cell.")
    types: dict[Text, _Type] = Field({}, description="Column types, in place of inferred or stored ones.")
    format: Format | None = Field(None, description="The file format, where name and content do not tell.")
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = Field(None, description="Such as windows-1250.")
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = Field(None, description="One character, or tab.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    date_format: Annotated[str, AfterValidator(_date_format)] | None = Field(None, description="Such as %d/%m/%Y.")
    header_row: int | None = Field(None, ge=1, description="The line or row that holds the column names, from 1.")
    footer_rows: int = Field(0, ge=0, description="How many non-empty rows at the end, such as totals, are not data.")
    sheet: Text | None = Field(None, description="The sheet of a workbook.")
    member: Text | None = Field(None, description="The file, or a glob of files, inside a zip archive.")
    records: Text | None = Field(None, description="The key of a JSON object that holds the array of rows.")

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        origins = [key for key in ("path", "python", "url_env") if getattr(self, key) is not None]
        if len(origins) > 1:
            raise problem_at(origins[1], f"a source has one origin, and this one already has {origins[0]}.")
        if self.python is not None and not re.fullmatch(r"\w+(\.\w+)*:\w+", self.python):
            raise problem_at("python", f"'{self.python}' is not of the form module:function.")
        if self.url_env is None:
            for key in ("table", "query"):
                if getattr(self, key) is not None:
                    raise problem_at(key, "needs url_env, the environment variable that holds the database's URL.")
        elif not re.fullmatch(r"[A-Za-z_]\w*", self.url_env):
            raise problem_at("url_env", "takes the name of an environment variable, not the URL itself.")
        elif (self.table is None) == (self.query is None):
            raise problem_at("url_env", "needs either table or query.")
        return self
