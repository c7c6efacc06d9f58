"""A rule file: one table, where it comes from, and its rules."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, WithJsonSchema, model_validator
from sqlglot import Dialects

from assay import yamlfile
from assay.checking.scope import Name, folded
from assay.errors import RuleFileError, did_you_mean
from assay.fields import Cron, Duration, Names, Strict, Text, as_written, listed, problem_at
from assay.partitions import Partition
from assay.results import DELIVERY
from assay.rules import kinds, rule_class
from assay.rules.base import Rule
from assay.sources import Source
from assay.sql.build import TableName, split_name
from assay.yamlfile import Document, Place

MAX_RULES = 5000
_NAMES = {"type": ["string", "array"]}


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        from zoneinfo import available_timezones

        hint = did_you_mean(name, available_timezones()) or " Use a name such as Europe/Berlin."
        raise ValueError(f"'{name}' is not a time zone.{hint}") from None
    return name


def _dialect(name: str) -> str:
    name = {"postgresql": "postgres"}.get(name.lower(), name.lower())
    known = [dialect.value for dialect in Dialects if dialect.value]
    if name not in known:
        raise ValueError(f"'{name}' is not a dialect of SQL, such as postgres or snowflake.{did_you_mean(name, known)}")
    return name


class Header(Strict):
    """The keys of a rule file. Rules are read in a second step, once the file's dialect is known."""

    version: Literal[1] = 1
    table: TableName
    owner: Text | None = None
    description: Text | None = None
    timezone: Annotated[str, AfterValidator(_timezone)] | None = None
    schedule: Cron | None = None
    dialect: Annotated[str, AfterValidator(_dialect)] = "duckdb"
    source: Source | None = None
    load: Literal["replace", "append", "merge"] = "replace"
    key: Names | None = None
    partition: Partition | None = None
    allow_empty: StrictBool = False
    sensitive: Annotated[list[Text], BeforeValidator(listed), WithJsonSchema(_NAMES)] = Field(default_factory=list)
    keep_quarantine: Duration | None = None
    rules: list[dict[str, Any]] = Field(default_factory=list)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.load == "merge" and not self.key:
            raise problem_at("load", "merge needs `key`: the columns that identify a row.")
        if self.key and self.load != "merge":
            raise problem_at("key", "a key belongs with `load: merge`.")
        if self.partition and self.load != "replace":
            raise problem_at("load", "a partitioned table is loaded by replacing partitions; leave `load` out.")
        return self


@dataclass(frozen=True, eq=False)
class TableFile:
    header: Header
    rules: tuple[Rule, ...]
    document: Document
    base: Path  # what its relative paths start from

    @property
    def table(self) -> str:
        return self.header.table

    @cached_property
    def name(self) -> Name:
        return split_name(self.table)

    @property
    def in_place(self) -> bool:
        """Whether it names a table that Assay does not load."""
        return len(self.name) > 1

    @property
    def sensitive(self) -> list[str]:
        return self.header.sensitive

    @cached_property
    def parents(self) -> list[Name]:
        """The other tables that its rules read."""
        named = {folded(name): name for rule in self.rules for name in rule.tables()}
        return [name for key, name in named.items() if key not in (folded(self.name), folded(self.name)[-1:])]

    @cached_property
    def rules_hash(self) -> str:
        """Of all that can change a verdict, as written. Comments, layout and schedules do not."""
        keys = ("rules", "timezone", "dialect", "partition", "allow_empty", "sensitive")
        deciding = _spelt({key: self.document.data.get(key) for key in keys})
        return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:16]

    def problem(self, key: str, message: str) -> RuleFileError:
        return self.document.problem((key,), message)


def _spelt(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spelt(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spelt(item) for item in value]
    return None if value is None else str(as_written(value))


def _kind_of(entry: dict[str, Any], document: Document, index: int) -> str:
    named = [key for key in entry if key in kinds()]
    if len(named) > 1:
        raise document.problem(
            ("rules", index, named[1]), f"this rule is already `{named[0]}`; start a new one with '-'."
        )
    if named:
        return named[0]
    common = {field.alias or name for name, field in Rule.model_fields.items()}
    key = next((key for key in entry if key not in common), "rules")
    hint = did_you_mean(str(key), kinds()) or f" The kinds are {', '.join(kinds())}."
    raise document.problem(("rules", index, key), f"not a kind of rule.{hint}")


def _refuse_blanks(entry: dict[str, Any], document: Document, place: Place) -> None:
    """A key whose value was forgotten, such as `max:`, would silently loosen its rule. Python callers may pass None."""
    for key, value in entry.items() if document.lines else ():
        if value is None and key != "description":
            raise document.problem((*place, key), "a value is needed.")
        if isinstance(value, dict):
            _refuse_blanks(value, document, (*place, key))


def _build(document: Document, base: Path) -> TableFile:
    if not isinstance(document.data, dict):
        raise document.problem((), "expected keys with values, starting with `table: NAME`.")
    with document.explaining():
        header = Header.model_validate({k: v for k, v in document.data.items() if (k, v) != ("rules", None)})
    rules: dict[str, Rule] = {}
    for index, written in enumerate(header.rules):
        kind = _kind_of(written, document, index)
        _refuse_blanks(written, document, ("rules", index))
        for entry in rule_class(kind).entries(written):
            with document.explaining("rules", index):
                rule = rule_class(kind).model_validate(entry, context={"dialect": header.dialect, "base": base})
            if rule.name in (*rules, DELIVERY):
                taken = "Assay's own check" if rule.name == DELIVERY else "another rule"
                raise document.problem(("rules", index, kind), f"{taken} is named '{rule.name}'; set another `name`.")
            rules[rule.name] = rule
            if len(rules) > MAX_RULES:
                raise document.problem(("rules", index), f"past the limit of {MAX_RULES:,} rules.")
    return TableFile(header, tuple(rules.values()), document, base)


def read_table_file(path: Path) -> TableFile:
    return _build(yamlfile.read(path), path.resolve().parent)


def table_file_from(rules: Any, table: str | None = None) -> TableFile:
    """From what Python callers have: a path, YAML text, a rule file as a dict, or just its list of rules."""
    if isinstance(rules, TableFile):
        return rules
    if isinstance(rules, PathLike) or (isinstance(rules, str) and "\n" not in rules and ": " not in rules):
        return read_table_file(Path(rules))
    document = yamlfile.parse(rules, "rules") if isinstance(rules, str) else Document("rules", rules)
    if isinstance(document.data, list | tuple):
        document.data = {"rules": list(document.data)}
    if isinstance(document.data, Mapping):
        document.data = {"table": table or "data", **document.data}
    return _build(document, Path.cwd())


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The paths themselves, with each folder standing for the rule files in it."""
    return [
        file
        for path in paths
        for file in (sorted(path.iterdir()) if path.is_dir() else [path])
        if file == path or (file.suffix in (".yaml", ".yml") and not file.name.startswith("."))
    ]


def read_folder(folder: Path) -> list[TableFile]:
    """A location's tables, parents before the tables that refer to them."""
    tables: dict[Name, TableFile] = {}
    for path in files_in([folder]) if folder.is_dir() else []:
        file = read_table_file(path)
        if (other := tables.setdefault(folded(file.name), file)) is not file:
            raise file.problem("table", f"{other.document.origin} already has the table '{file.table}'.")
    ordered: list[TableFile] = []
    seen: set[TableFile] = set()
    stack = [(file, False) for file in reversed(tables.values())]
    while stack:
        file, parents_done = stack.pop()
        if parents_done:
            ordered.append(file)
        elif file not in seen:
            seen.add(file)
            stack += [(file, True), *((tables[key], False) for key in map(folded, file.parents) if key in tables)]
    return ordered
