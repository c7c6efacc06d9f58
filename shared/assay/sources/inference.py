"""From grids of text to one typed table.

The first rows suggest a spelling for each column, and one pass converts every row while checking it. If a value does
not fit, it joins the evidence and the choice is made again. So every row decides, and a clean file is read once.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import duckdb

from assay.columns import NUMERIC, TEMPORAL, Portable
from assay.errors import SourceError
from assay.sources.grid import Grid
from assay.sources.job import Job, fold, identifier, literal, united_names
from assay.sources.spellings import NOTHING, PLAIN_FLOAT, RIVALS, SPACE, TEXT, Spelling, any_number, spellings

_FIRST_ROWS = 1000
_MISFIT = "assay: a value does not fit"
_DEFAULT_SCALE = 9
_ARTICLES = {
    "integer": "an integer",
    "timestamp": "a timestamp without an offset",
    "timestamptz": "a timestamp",
    "decimal": "a decimal within the column's digits",
}


@dataclass
class _Column:
    name: str
    cell: str  # its name in the query of all grids
    known: Portable | None
    options: Sequence[Spelling]
    unnamed: bool = False
    exact: dict[str | None, Spelling] = field(default_factory=dict)  # by decimal mark, where that is settled first
    seen: list[str] = field(default_factory=list)
    spelling: Spelling = NOTHING
    rival: Spelling | None = None  # fits the same values, and may read them otherwise

    @property
    def final(self) -> Spelling:
        return self.exact.get(self.spelling.style, self.spelling)

    def choose(self) -> None:
        values = [value for value in self.seen if value.strip(SPACE)]
        if not self.known and not values:
            self.spelling, self.rival = NOTHING, None
            return
        fitting = (option for option in self.options if self.suits(option))
        best = next(fitting, None)
        rival_style = RIVALS.get(best.style or "") if best else None
        self.rival = next((option for option in fitting if option.style == rival_style), None) if rival_style else None
        self.spelling = best or (self._nearest() if self.known or _all_dates(values) else TEXT)

    def suits(self, option: Spelling) -> bool:
        if not all(map(option.fits, self.seen)):
            return False
        return bool(self.known) or any(re.search(option.needs, value) for value in self.seen)

    def _nearest(self) -> Spelling:
        """The spelling to report misfits against, when none fits every value."""
        options = [option for option in self.options if self.known or option.type in TEMPORAL] or [TEXT]
        return max(options, key=lambda option: (sum(map(option.fits, self.seen)), option.padded))


def _all_dates(values: Sequence[str]) -> bool:
    dates = spellings("timestamptz", None, None)[1:]
    return all(any(date.fits(value) for date in dates) and not value.strip().isdigit() for value in values)


def create_typed(job: Job, grids: Sequence[Grid]) -> None:
    """Creates the job's table from grids, united by column name."""
    _Typing(job, grids).run()


class _Typing:
    def __init__(self, job: Job, grids: Sequence[Grid]) -> None:
        self.job, self.grids = job, grids
        self.headers = [[name or f"column_{at + 1}" for at, name in enumerate(grid.names)] for grid in grids]
        self.names = united_names([(grid.label, header) for grid, header in zip(grids, self.headers, strict=True)])
        job.check_declared(self.names, grids[0].label)
        self.queries = [self._aligned(grid, header) for grid, header in zip(grids, self.headers, strict=True)]
        self.rows = f"({_union(self.queries)})"
        self.columns = [self._column(name, f"v{at}") for at, name in enumerate(self.names)]

    def run(self) -> None:
        first_rows = self.job.db.execute(f"SELECT * FROM {self.rows} LIMIT {_FIRST_ROWS}").fetchall()
        for at, column in enumerate(self.columns):
            column.seen = list(dict.fromkeys(row[at] for row in first_rows if row[at] is not None))
        while True:
            for column in self.columns:
                column.choose()
            doubtful = self._settle_conventions()
            if not doubtful and self._create():
                return
            misfits = self._misfits()
            fresh = [(column, value) for column, value in misfits if value not in column.seen]
            for column, value in fresh:
                column.seen.append(value)
            if fresh:
                continue
            for column in doubtful:
                self._refuse_if_ambiguous(column)
            if misfits:
                raise self._misfit_error(misfits[0][0])
            if not self._create():
                raise SourceError(f"{self.grids[0].label} changed while it was being read; try again.")
            return

    def _aligned(self, grid: Grid, header: Sequence[str]) -> str:
        """One grid's cells, in the order of the united columns, with missing values as NULL."""
        positions = {fold(name): at for at, name in enumerate(header)}
        empty = ("",) if grid.empty_is_missing else ()
        cells = [
            self.job.without_null_values(f"c{positions[fold(name)]}", *empty)
            if fold(name) in positions
            else "NULL::VARCHAR"
            for name in self.names
        ]
        return f"SELECT {', '.join(f'{cell} AS v{at}' for at, cell in enumerate(cells))} FROM ({grid.query})"

    def _column(self, name: str, cell: str) -> _Column:
        source, declared, stored = self.job.source, self.job.declared_type(name), self.job.stored_column(name)
        known = declared or (stored.type if stored else None)
        scale = _DEFAULT_SCALE
        if known == "decimal":
            fixed = re.search(r",\s*(\d+)\)", stored.native) if stored and not declared else None
            scale = min(int(fixed[1]), 37) if fixed else self._scale(cell)
        options = spellings(known, source.decimal, source.date_format, declared=bool(declared), scale=scale)
        holders = [grid for grid in self.grids if fold(name) in map(fold, grid.names)]
        if not known and holders and all(fold(name) in map(fold, grid.quoted) for grid in holders):
            options = tuple(option for option in options if option.type not in (*NUMERIC, "boolean"))
        exact = {}
        if known in ("integer", "decimal"):  # else 1.234 would be read as 1234, merely because that fits
            exact = {option.style: option for option in options}
            options = tuple(any_number(option.style) if option.style else option for option in options)
        return _Column(name, cell, known, options, unnamed=not holders, exact=exact)

    def _scale(self, cell: str) -> int:
        digits = rf"length(regexp_extract({cell}, '[.,](\d*[1-9])0*\s*$', 1))"
        [(longest,)] = self.job.db.execute(f"SELECT max({digits}) FROM {self.rows}").fetchall()
        return min(max(longest or 0, _DEFAULT_SCALE), 30)

    def _settle_conventions(self) -> list[_Column]:
        """Lets the format and the other columns speak for columns that read two ways. Returns those still in doubt."""
        shown = {column.spelling.style for column in self.columns if column.rival is None and column.seen}
        likely = {grid.decimal for grid in self.grids}
        for column in self.columns:
            if column.rival is None:
                continue
            votes = shown | likely
            if "plain" in likely and all(map(PLAIN_FLOAT.fits, column.seen)):
                votes.add(".")
            backed = [option for option in (column.spelling, column.rival) if option.style in votes]
            if len(backed) == 1:
                column.spelling, column.rival = backed[0], None
        return [column for column in self.columns if column.rival]

    def _create(self) -> bool:
        """Whether every value fitted."""
        outputs, guards = [], []
        for column in self.columns:
            spelling, cell = column.final, column.cell
            value = spelling.value(cell)
            if spelling.pattern is not None:
                complaint = f"CASE WHEN {spelling.cell(cell)} IS NOT NULL THEN error({literal(_MISFIT)}) END"
                value = f"coalesce({value}, {complaint})"
            if column.unnamed and not column.known and spelling is NOTHING:
                guards.append(
                    f"trim(coalesce({value}, ''), {literal(SPACE)}) = ''"
                )  # a spreadsheet's empty margin, which is no column
            else:
                outputs.append(f"{value} AS {identifier(self.job.final_name(column.name))}")
        try:
            self.job.create(
                "TABLE", f"SELECT {', '.join(outputs)} FROM {self.rows} WHERE {' AND '.join(guards) or 'true'}"
            )
        except duckdb.InvalidInputException as error:
            if _MISFIT not in str(error):
                raise
            return False
        return True

    def _misfits(self) -> list[tuple[_Column, str]]:
        """Values, from all rows, that speak against a column's spelling or its rival."""
        tested = [
            (column, spelling)
            for column in self.columns
            for spelling in dict.fromkeys((column.spelling, column.rival, column.final))
            if spelling and spelling.pattern is not None
        ]
        examples = [
            f"{end}(CASE WHEN {spelling.misfit(column.cell)} THEN {column.cell} END)"
            for column, spelling in tested
            for end in ("min", "max")
        ]
        [row] = self.job.db.execute(f"SELECT {', '.join(examples)} FROM {self.rows}").fetchall()
        return [(tested[at // 2][0], value) for at, value in enumerate(row) if value is not None]

    def _first(self, column: _Column, condition: str) -> tuple[str, str] | None:
        """The place and text of a column's first value that meets a condition."""
        for grid, header, query in zip(self.grids, self.headers, self.queries, strict=True):
            found = self.job.db.execute(f"SELECT {column.cell} FROM ({query}) WHERE {condition} LIMIT 1").fetchall()
            if found:
                at = [fold(name) for name in header].index(fold(column.name))
                return f"{grid.place(at, found[0][0])}, column '{column.name}'", found[0][0]
        return None

    def _refuse_if_ambiguous(self, column: _Column) -> None:
        assert column.rival is not None
        found = self._first(column, f"{column.spelling.value(column.cell)} <> {column.rival.value(column.cell)}")
        if found is None:
            return
        if column.spelling.type in TEMPORAL:
            doubt = 'day first or month first. Set source.date_format to "%d/%m/%Y" or "%m/%d/%Y"'
        else:
            doubt = 'a fraction or a number with a thousands separator. Set source.decimal to "." or ","'
        place, value = found
        raise SourceError(
            f"{place}: {self.job.shown(column.name, value)} is ambiguous: no other value settles whether it is {doubt}."
        )

    def _misfit_error(self, column: _Column) -> SourceError:
        place, value = self._first(column, column.final.misfit(column.cell)) or (self.grids[0].label, "")
        kind = column.final.type
        if self.job.declared_type(column.name):
            reason = "as source.types requires"
        else:
            reason = "the column's stored type" if column.known else "like the column's other values"
        wider = self._type_that_fits(column, value)
        remedies = ["list it in source.null_values if it means missing"]
        if kind in TEMPORAL:
            remedies.append("set source.date_format")
        return SourceError(
            f"{place}: {self.job.shown(column.name, value)} is not {_ARTICLES.get(kind, f'a {kind}')}, {reason}. "
            f"Correct it, {', '.join(remedies)}, or retype the column with source.types: {{{column.name}: {wider}}}."
        )

    def _type_that_fits(self, column: _Column, value: str) -> Portable:
        if column.final.fits(value):  # it has the right shape, and is impossible
            return "text"
        afresh = _Column(column.name, column.cell, None, (), seen=[*column.seen, value])
        kinds = [option.type for option in spellings(None, self.job.source.decimal, None) if afresh.suits(option)]
        if column.final.type == "decimal" and "float" in kinds and not self.job.declared_type(column.name):
            return "decimal"  # declaring it lifts the stored limit on its places
        return next((kind for kind in kinds if kind != column.final.type), "text")


def _union(queries: Sequence[str]) -> str:
    """Balanced, since DuckDB limits how deep a query may nest."""
    if len(queries) == 1:
        return queries[0]
    half = len(queries) // 2
    return f"({_union(queries[:half])}) UNION ALL ({_union(queries[half:])})"
