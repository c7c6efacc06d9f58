"""Values from a rule file, read as a column's type and compared exactly as they were written."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal, InvalidOperation
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import PlainValidator, WithJsonSchema
from sqlglot import exp

from assay.columns import NUMERIC, TEMPORAL, Column
from assay.errors import RuleError
from assay.fields import WrittenInt, as_written
from assay.sql import build
from assay.sql.build import Sql
from assay.sql.kinds import is_single

_EXACT = Context(prec=2000)
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)


def as_number(value: Any) -> Decimal | None:
    with suppress(InvalidOperation):
        number = Decimal(value if isinstance(value, WrittenInt) else str(as_written(value)))
        if number.is_finite() and abs(number.adjusted()) < 400:
            return number
    return None


def as_moment(value: Any) -> datetime | None:
    """A date alone means its first instant."""
    if re.match(r"\d{4}-\d\d-\d\d", spelt := str(value).strip()):
        with suppress(ValueError):
            return datetime.fromisoformat(spelt)
    return None


def _bound(value: Any) -> Decimal | datetime:
    bound = as_moment(value) or as_number(value)
    if bound is None:
        raise ValueError(f"'{value}' is not a number, a date (2024-01-31) or a timestamp (2024-01-31T09:00).")
    if isinstance(bound, datetime) and re.search(r"\.\d{6}0*[1-9]", str(value)):
        raise ValueError(f"'{value}' is finer than a microsecond, which not every engine can compare.")
    return bound


def _scalar(value: Any) -> Any:
    if isinstance(value, list | dict):
        raise ValueError("expected a single value; quote text that holds ': ' or brackets.")
    return value


Bound = Annotated[Decimal | datetime, PlainValidator(_bound), WithJsonSchema({"type": ["number", "string"]})]
Scalar = Annotated[Any, PlainValidator(_scalar), WithJsonSchema({"type": ["number", "string", "boolean", "null"]})]


def spell(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def in_zone(value: date, zone: ZoneInfo) -> datetime:
    """The instant that a date or timestamp means, where those without a zone are local to `zone`."""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def _moment_for(value: datetime, column: Column, zone: ZoneInfo) -> Sql:
    if column.type == "timestamptz":
        return build.moment(in_zone(value, zone))
    return build.moment(value.astimezone(zone).replace(tzinfo=None) if value.tzinfo else value)


def _on_scale(value: Decimal, column: Column, rounding: str) -> Decimal:
    """The nearest value, in one direction, that an integer or fixed-point column can hold."""
    scale = re.search(r",\s*(\d+)\)", column.native)
    digits = 0 if column.type == "integer" else int(scale[1]) if scale else None
    if digits is None or column.type == "float" or value == value.to_integral_value():
        return value
    return value.quantize(Decimal(1).scaleb(-digits), rounding, _EXACT)


def _number_for(value: Decimal, column: Column) -> Sql:
    if column.type == "float":
        return build.cast(build.text(str(value)), "float" if is_single(column) and abs(value) < 3e38 else "double")
    whole = value == value.to_integral_value()
    return exp.Literal(this=str(int(value)) if whole else spell(value), is_string=False)


def bound_for(value: Decimal | datetime, column: Column, zone: ZoneInfo, *, lower: bool) -> Sql | None:
    """A literal that orders against the column as `value` does; None where the two cannot be compared."""
    if isinstance(value, datetime):
        return _moment_for(value, column, zone) if column.type in TEMPORAL else None
    if column.type not in NUMERIC:
        return None
    return _number_for(_on_scale(value, column, ROUND_CEILING if lower else ROUND_FLOOR), column)


def members_for(values: Sequence[Any], column: Column, zone: ZoneInfo) -> list[Sql] | None:
    """The listed values that the column could hold; None where none of them is of its type."""
    values = [value for value in values if value is not None]
    if column.type in NUMERIC:
        numbers = [number for number in map(as_number, values) if number is not None]
        held = [number for number in numbers if _on_scale(number, column, ROUND_FLOOR) == number]
        return [_number_for(number, column) for number in held] if numbers or not values else None
    if column.type in TEMPORAL:
        return [_moment_for(_required_moment(value, column), column, zone) for value in values]
    spellings = [str(as_written(value)) for value in values]
    if column.type == "boolean":
        truths = [exp.Boolean(this=_BOOLEANS[word.lower()]) for word in spellings if word.lower() in _BOOLEANS]
        return list(truths) if truths or not values else None
    if column.type == "time":
        return [build.cast(build.text(word), "time") for word in spellings]
    return [build.text(word) for word in spellings] if column.type == "text" else None


def _required_moment(value: Any, column: Column) -> datetime:
    moment = as_moment(value)
    if moment is None:
        raise RuleError(f"'{column.name}' holds {column.type} values, and '{value}' is not written like 2024-01-31.")
    return moment
