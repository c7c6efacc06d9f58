"""What may be shown of a table with sensitive columns. Whatever is not provably safe is hidden."""

from collections.abc import Callable

from sqlglot import exp

from assay.checking.binding import relations_in
from assay.checking.scope import Scope
from assay.sql.build import Sql
from assay.sql.parsing import stored_tables

HIDDEN = "***"


def _fold(name: str) -> str:
    return name.strip().casefold()


def _names(tree: Sql, scope: Scope) -> tuple[set[str], set[str]]:
    """The safe and the sensitive columns of all tables that the SQL reads."""
    relations = relations_in(tree, scope)
    sensitive = {_fold(name) for relation in relations for name in relation.sensitive}
    return {_fold(name) for relation in relations for name in relation.names} - sensitive, sensitive


def _reveals(value: Sql, safe: set[str]) -> bool:
    for node in value.walk(prune=lambda node: isinstance(node, exp.Count)):
        if isinstance(node, exp.Star | exp.Columns | exp.PositionalColumn | exp.Select):
            return True
        if isinstance(node, exp.Column) and _fold(node.name) not in safe:
            return True
    return False


def reveals(value: Sql, scope: Scope) -> bool:
    """Whether an expression's value may tell of a sensitive one. A count does not."""
    safe, sensitive = _names(value, scope)
    return bool(sensitive) and _reveals(value, safe)


def shown_by(query: exp.Query, scope: Scope) -> Callable[[str], bool]:
    """Which of a query's output columns may be shown."""
    safe, sensitive = _names(query, scope)
    if not sensitive:
        return lambda _: True
    stored = {id(table) for table in stored_tables(query) if not table.alias_column_names}
    sources = [part.this for part in (query.args.get("from_"), *query.args.get("joins", [])) if part]
    direct = all(id(source) in stored and not source.args.get("pivots") for source in sources)
    if not isinstance(query, exp.Select) or not direct:
        return lambda _: False
    shown: set[str] = set()
    hidden: set[str] = set()
    for value in query.selects:
        if value.is_star:
            star = value if isinstance(value, exp.Star) else value.this
            shown |= set() if star.args.get("replace") or star.args.get("rename") else safe
        else:
            (hidden if _reveals(value, safe) else shown).add(_fold(value.output_name))
    return lambda name: _fold(name) in shown - hidden
