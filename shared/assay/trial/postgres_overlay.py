"""A Postgres connection on which a table is copied to a temporary one before it is first changed.

No statement ever writes a real table, so a trial needs no right to, fires no triggers, and holds up no reader.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from sqlglot import exp

from assay.columns import match_name
from assay.errors import QueryError
from assay.sql import build
from assay.sql.build import Sql
from assay.warehouse import Relation
from assay.warehouse.postgresql import Engine

Name = tuple[str, str]  # a schema and a table, spelt exactly
_TEMPORARY = "pg_temp"


@dataclass
class Overlay:
    """What one transaction has put over the real tables."""

    connection: Any
    url: str
    tables: dict[Name, str | None] = field(default_factory=dict)  # the temporary table of each; None once dropped
    seen: set[Name] = field(default_factory=set)  # the real ones that were looked up
    sealed: set[Name] = field(default_factory=set)  # those that would have been given triggers
    numbers: Iterator[int] = field(default_factory=count)


def name_of(table: exp.Table) -> Name:
    return table.db, table.name


class OverlayEngine(Engine):
    """Each stands for a new connection. They all share the overlay's, and their transactions are savepoints."""

    def __init__(self, overlay: Overlay) -> None:
        super().__init__(overlay.connection)
        self.overlay, self.url, self._depth = overlay, overlay.url, 0

    @contextmanager
    def transaction(self, *, keep: bool = True, begin: str = "BEGIN", read_only: bool = False) -> Iterator[None]:
        before = self.overlay.tables
        self._depth += 1
        try:
            with super().transaction(keep=keep, read_only=read_only):
                if self._depth == 1:
                    self._run(f"SET LOCAL TimeZone TO DEFAULT; {self._settings()}")
                yield
        except BaseException:
            self.overlay.tables = before
            raise
        finally:
            self._depth -= 1

    def sql(self, tree: Sql) -> str:
        if not any(self.overlay.tables.get(name_of(table)) for table in tree.find_all(exp.Table)):
            return super().sql(tree)
        tree = tree.copy()
        for table in list(tree.find_all(exp.Table)):
            if own := self.overlay.tables.get(name_of(table)):
                if isinstance(table.parent, exp.From | exp.Join) and not table.alias:
                    table.set("alias", exp.TableAlias(this=build.name(table.name)))
                table.set("this", build.name(own))
                table.set("db", build.name(_TEMPORARY))
        return super().sql(tree)

    def _own(self, schema: str) -> dict[str, str | None]:
        return {name: own for (db, name), own in self.overlay.tables.items() if db.lower() == schema.lower()}

    def find(self, *parts: str) -> Relation | None:
        if len(parts) == 2 or (len(parts) == 3 and parts[0] == self.connection.info.dbname):
            own = {name: table for name, table in self._own(parts[-2]).items() if table}
            if name := match_name(parts[-1], own):
                schema = next(db for db, _ in self.overlay.tables if db.lower() == parts[-2].lower())
                return replace(self._temporary(own[name]), source=build.table(schema, name))
        found = super().find(*parts)
        if found is None or not self.overlay.tables.get(name_of(found.table), True):
            return None
        self.overlay.seen.add(name_of(found.table))
        return found

    def _temporary(self, name: str) -> Relation:
        ((schema,),) = self.read("SELECT pg_my_temp_schema()::regnamespace::text")
        found = super().find(schema, name)
        assert found is not None, name
        return found

    def tables(self, *schema: str) -> list[str]:
        own = self._own(schema[-1]) if schema else {}
        return sorted(name for name in {*super().tables(*schema), *own} if own.get(name, True))

    def execute(self, statement: Sql | str) -> int:
        """Refuses any statement that it cannot point at a temporary table."""
        with self.transaction():
            if isinstance(statement, exp.Create) and statement.kind == "TABLE":
                return self._create(statement)
            if isinstance(statement, exp.Drop) and statement.kind == "TABLE":
                return sum(map(self._drop, statement.args["tables"]))
            if not isinstance(statement, exp.Insert | exp.Delete | exp.Update | exp.Alter):
                raise QueryError(f"`assay plan` cannot try this statement out: {str(statement)[:60]}")
            target = statement.this.this if isinstance(statement.this, exp.Schema) else statement.this
            emptied = isinstance(statement, exp.Delete) and not statement.args.get("where")
            left_out = self._copy(target, with_rows=not emptied)
            return left_out + super().execute(statement)

    def _put(self, table: exp.Table, own: str | None) -> None:
        self.overlay.tables = self.overlay.tables | {name_of(table): own}  # a new one, so that a rollback has the old

    def _new_name(self, table: exp.Table) -> tuple[str, str]:
        """As it is, and as SQL."""
        name = f"{table.name.encode()[:50].decode(errors='ignore')}_{next(self.overlay.numbers)}"
        return name, self.sql(build.table(_TEMPORARY, name))

    def _create(self, statement: exp.Create) -> int:
        name, spelt = self._new_name(statement.this)
        rows = super().execute(f"CREATE TEMPORARY TABLE {spelt} AS {self.sql(statement.expression)}")
        self._put(statement.this, name)
        return rows

    def _drop(self, table: exp.Table) -> int:
        if self.overlay.tables.get(name_of(table)):
            super().execute(f"DROP TABLE {self.sql(table)}")
        self._put(table, None)
        return 0

    def _copy(self, table: exp.Table, *, with_rows: bool) -> int:
        """Unless it has its temporary table already. Returns how many rows were left out."""
        if name_of(table) in self.overlay.tables:
            if self.overlay.tables[name_of(table)] is None:
                raise QueryError(f"There is no table {table.db}.{table.name}.")
            return 0
        real = build.table(*name_of(table))
        (name, spelt), left_out = self._new_name(table), 0 if with_rows else self.count(Relation(real, ()))
        super().execute(f"CREATE TEMPORARY TABLE {spelt} (LIKE {self.sql(real)} INCLUDING CONSTRAINTS)")
        if with_rows:
            super().execute(f"INSERT INTO {spelt} SELECT * FROM {self.sql(real)}")
        self.overlay.seen.add(name_of(table))
        self._put(table, name)
        self.analyze(real)
        return left_out

    def analyze(self, table: exp.Table) -> None:
        if self.overlay.tables.get(name_of(table)):
            super().execute(f"SET LOCAL default_statistics_target = 10; ANALYZE {self.sql(table)}")
