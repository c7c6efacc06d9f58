"""A rule file: one table, where it comes from, and its rules."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from sqlglot import exp

from assay.checking.scope import Name, folded
from assay.errors import RuleFileError, did_you_mean
from assay.fields import as_written
from assay.project import yamlfile
from assay.project.expansion import MAX_RULES, RULE_LISTS, Entry, Expansion, RuleSet
from assay.project.header import Header
from assay.project.model_sql import with_model_sql
from assay.project.variables import Variables
from assay.project.yamlfile import Document, Place
from assay.results import DELIVERY
from assay.rules import kinds, rule_class
from assay.rules.base import Rule
from assay.sql.build import split_name
from assay.sql.parsing import parse_query, stored_tables


@dataclass(frozen=True, eq=False)
class TableFile:
    header: Header
    rules: tuple[Rule, ...]
    document: Document  # with its variables filled in, and the rules of its sets
    base: Path  # what its relative paths start from
    variables: Variables = field(default_factory=Variables)
    sets: tuple[Path, ...] = ()  # that it uses, directly or not
    watch: tuple[Rule, ...] = ()
    team: str = ""  # whose location it is in
    from_dbt: bool = False  # a model: dbt says what its columns are, and its rules also guard the rest of its group

    def for_team(self, team: str) -> "TableFile":
        return replace(self, team=team)

    @property
    def direct(self) -> bool:
        """Whether a location that publishes takes its rows from its source, and not from `raw`."""
        source = self.header.source
        return source is not None and not self.in_place and (source.in_warehouse or bool(self.team))

    @property
    def query(self) -> exp.Query | None:
        """Of a model. The tree is shared: copy it before changing it."""
        source = self.header.source
        return parse_query(source.sql, self.header.dialect) if source and source.sql is not None else None

    @cached_property
    def inputs(self) -> list[str]:
        """The published tables that a model reads, in lower case."""
        return sorted({table.name.casefold() for table in stored_tables(self.query)}) if self.query else []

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
        named = {folded(name): name for rule in self.rules for name in rule.all_tables()}
        return [name for name in named.values() if not self.is_own(name)]

    def is_own(self, name: Name) -> bool:
        return folded(name) in (folded(self.name), folded(self.name)[-1:])

    @cached_property
    def rules_hash(self) -> str:
        """Of all that can change a verdict, as written. Comments, layout and schedules do not."""
        keys = ("rules", "timezone", "dialect", "partition", "allow_empty", "sensitive")
        deciding = _spelt({key: self.document.data.get(key) for key in keys})
        if self.header.vars:
            deciding["vars"] = _spelt(self.header.vars)
        if self.header.holidays:
            deciding["holidays"] = self.header.holidays
        return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:16]

    def problem(self, key: str, message: str) -> RuleFileError:
        return self.document.problem((key,), message)


def _spelt(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spelt(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spelt(item) for item in value]
    return None if value is None else str(as_written(value))


def _deciding(entry: Entry, header: Header) -> dict[str, Any]:
    """What can change an entry's verdicts."""
    keys = {key: value for key, value in entry.data.items() if key not in ("owner", "tags", "runbook")}
    return keys if entry.origin.dialect == header.dialect else keys | {"dialect": entry.origin.dialect}


def _kind_of(entry: dict[str, Any], document: Document, place: Place) -> str:
    named = [key for key in entry if key in kinds()]
    if len(named) > 1:
        raise document.problem((*place, named[1]), f"this rule is already `{named[0]}`; start a new one with '-'.")
    if named:
        return named[0]
    common = {key.alias or name for name, key in Rule.model_fields.items()}
    key = next((key for key in entry if key not in common), "rules")
    hint = did_you_mean(str(key), [*kinds(), "use"]) or f" The kinds are {', '.join(kinds())}."
    raise document.problem((*place, key), f"not a kind of rule.{hint}")


def _refuse_blanks(entry: dict[str, Any], document: Document, place: Place) -> None:
    """A key whose value was forgotten, such as `max:`, would silently loosen its rule. Python callers may pass None."""
    for key, value in entry.items() if document.lines else ():
        if value is None and key != "description":
            raise document.problem((*place, key), "a value is needed.")
        if isinstance(value, dict):
            _refuse_blanks(value, document, (*place, key))


def _rules(entries: Iterable[Entry], header: Header) -> tuple[Rule, ...]:
    rules: dict[str, Rule] = {}
    from_sets: dict[str, Any] = {}
    for entry in entries:
        with entry.explaining() as document:
            kind = _kind_of(entry.data, document, entry.place)
            _refuse_blanks(entry.data, document, entry.place)
            origin = replace(entry.origin, holidays=header.holidays)
            for keys in rule_class(kind).entries(entry.data):
                rule = _labelled(rule_class(kind).model_validate(keys, context=origin), header)
                written = _spelt(keys), entry.origin.dialect, entry.origin.base
                if entry.origin.used_set and from_sets.get(rule.name) == written:
                    continue  # the very same rule, as when two sets use a third
                if rule.name in rules or rule.name == DELIVERY:
                    taken = "Assay's own check" if rule.name == DELIVERY else "another rule"
                    raise document.problem((*entry.place, kind), f"{taken} is named '{rule.name}'; set another `name`.")
                rules[rule.name], from_sets[rule.name] = rule, entry.origin.used_set and written
                if len(rules) > MAX_RULES:
                    raise document.problem(entry.place, f"past the limit of {MAX_RULES:,} rules.")
    return tuple(rules.values())


def _labelled(rule: Rule, header: Header) -> Rule:
    tags = list(dict.fromkeys([*header.tags, *rule.tags]))
    return rule.model_copy(update={"tags": tags, "runbook": rule.runbook or header.runbook})


def _build(document: Document, path: Path | None) -> TableFile:
    if not isinstance(document.data, dict):
        raise document.problem((), "expected keys with values, starting with `table: NAME`.")
    expansion = Expansion(document, path)
    data = expansion.header()
    with document.explaining():
        header = Header.model_validate({k: v for k, v in data.items() if k not in RULE_LISTS or v is not None})
    entries = expansion.entries("rules")
    rules = _rules(entries, header)
    if header.rules:
        data["rules"] = [_deciding(entry, header) for entry in entries]
    base = path.resolve().parent if path else Path.cwd()
    watch = _rules(expansion.entries("watch"), header)
    header = with_model_sql(header, document, base, expansion.variables)
    sets = tuple(expansion.sets)
    return TableFile(header, rules, replace(document, data=data), base, expansion.variables, sets, watch)


def read_table_file(path: Path) -> TableFile:
    return _build(_read(path), path)


def _read(path: Path) -> Document:
    try:
        return yamlfile.read(path)
    except RuleFileError as error:
        if "but got '{'" not in str(error):
            raise
        raise RuleFileError(f'{error} Inside brackets, put a variable in quotes: "${{limit}}".') from None


def read_table_files(paths: Iterable[Path]) -> list[TableFile]:
    """Those of `files_in`, but for any set that one of them uses."""
    documents = [(_read(path), path) for path in files_in(paths)]
    files = [_build(document, path) for document, path in documents if _names_a_table(document)]
    used = {path for file in files for path in file.sets}
    for document, path in documents:
        if not _names_a_table(document) and path.resolve() not in used:
            hint = "If this is a set, check the files that use it, and keep it in another folder until one does."
            raise document.problem(("table",), f"this key is required. {hint}")
    return files


def _names_a_table(document: Document) -> bool:
    """Or is meant to: it is no set."""
    return not isinstance(document.data, dict) or not document.data.keys() <= RuleSet.model_fields.keys()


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
    return _build(document, None)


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
    for file in read_table_files([folder]) if folder.is_dir() else []:
        if (other := tables.setdefault(folded(file.name), file)) is not file:
            raise file.problem("table", f"{other.document.origin} already has the table '{file.table}'.")
    return parents_first(tables.values())


def parents_first(files: Iterable[TableFile]) -> list[TableFile]:
    tables = {folded(file.name): file for file in files}
    ordered: list[TableFile] = []
    seen: set[TableFile] = set()
    stack = [(file, False) for file in reversed(tables.values())]
    while stack:
        file, parents_done = stack.pop()
        if parents_done:
            ordered.append(file)
        elif file not in seen:
            seen.add(file)
            stack += [(file, True), *((tables[key], False) for key in _read_by(file) if key in tables)]
    return ordered


def _read_by(file: TableFile) -> list[Name]:
    return [*map(folded, file.parents), *((name,) for name in file.inputs)]
