"""Columns whose values are in the names of folders, as in day=2024-03-01/part-0.csv."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote

from assay.errors import SourceError
from assay.sources.context import ReadContext, fold, literal
from assay.sources.grid import LIKE_A_CODE, Grid, Row
from assay.sources.unpack import PlainFile

_MISSING = "__HIVE_DEFAULT_PARTITION__"


def named_folders(file: PlainFile) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in file.label.split("/")[:-1])
    return {fold(unquote(name)): unquote(value) for name, equals, value in pairs if name and equals}


def folder_values(context: ReadContext, file: PlainFile, own: Iterable[str]) -> dict[str, str | None]:
    """A file's value for each of source.folder_columns. `own` are the columns that it holds itself."""
    folders, taken, wanted = named_folders(file), set(map(fold, own)), context.source.folder_columns
    for name in wanted:
        if fold(name) not in folders:
            raise SourceError(f"{file.label} is in no folder named {name}=…, which source.folder_columns needs.")
        if fold(name) in taken:
            raise SourceError(f"{file.label} has a column '{name}' of its own; take it out of source.folder_columns.")
    if not wanted and (unread := [name for name in folders if name not in taken]):
        context.skip(f"The folders named {unread[0]}=… are no column; source.folder_columns: [{unread[0]}] makes one.")
    return {name: None if folders[fold(name)] in ("", _MISSING) else folders[fold(name)] for name in wanted}


def codes_among(values: Mapping[str, str | None]) -> list[str]:
    """As numbers, the folders 1.10 and 1.1 would become one."""
    return [name for name, value in values.items() if LIKE_A_CODE.fullmatch(value or "")]


def constant(value: str | None) -> str:
    return "NULL::VARCHAR" if value is None else literal(value)


def with_folder_columns(context: ReadContext, file: PlainFile, grid: Grid) -> Grid:
    values = folder_values(context, file, grid.names)
    if not values:
        return grid
    width = len(grid.names)

    def rows() -> Iterator[Row]:
        for number, cells in grid.rows():
            padding: Sequence[None] = [None] * (width - len(cells))
            yield number, [*cells, *padding, *values.values()]

    cells = ", ".join(f"{constant(value)} AS c{at}" for at, value in enumerate(values.values(), width))
    query, codes = f"SELECT *, {cells} FROM ({grid.query})", [*grid.codes, *codes_among(values)]
    return replace(grid, names=[*grid.names, *values], query=query, rows=rows, codes=codes)
