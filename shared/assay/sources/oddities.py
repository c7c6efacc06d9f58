"""Noting what was read as data but may be none: totals, units, repeated headers, comments and odd quotes.

A note never shows a value. A column that source.types names has been looked at by someone, and gets none.
"""

import re
from collections.abc import Sequence
from itertools import compress
from operator import not_

from assay.columns import NUMERIC
from assay.errors import counted
from assay.sources.candidates import TextColumn
from assay.sources.context import fold, identifier, literal
from assay.sources.conventions import BY_STYLE
from assay.sources.inference import TypedTable
from assay.sources.slips import refuse_slips

_NEAR = 100_000  # rows; naming a line further down would take a second, slow, reading
_MOST_NOTES = 3
_SHORT_YEAR = r"\d\d?[-/.] ?\d\d?[-/.] ?\d\d(?:[T ,].*)?"
_YEAR_FIRST = r"\d\d[-/.] ?\d\d?[-/.] ?(?:0[1-9]|[12]\d|3[01])(?:[T ,].*)?"
_TOTAL = (
    r"(?i)[\s*]*(?:(?:grand |sub[- ]?|sous-)?total(?:s|e|es|t| général| general| geral)?|totaal|sum|summa|suma"
    r"|soma|somme|(?:gesamt|zwischen|end)?summe|(?:ins)?gesamt|gesamtergebnis|i alt|yhteensä|razem|celkem|összesen"
    r"|toplam|итого|всего|合計|総計|小計|合计|总计|總計|합계|총계)[\s*]*(?:[:(].*| (?:for|of|all) .*)?"
)
_MAYBE_TOTAL = r"(?i)\s*(?:all|alle|overall|combined|total .*|.* total)\s*:?\s*"  # only where the figures add up
_DIGITS, _BARE_EXPONENT = r"\d+", r"\d+[eE]\d+"
_BOM = "\ufeff"
_NUMBER, _DATE = (
    f"(?:{'|'.join(BY_STYLE[s].spelling.pattern or '' for s in pair)})" for pair in (".,", ("dmy", "mdy"))
)


def note_oddities(table: TypedTable) -> None:
    context = table.context
    columns = [column for column in table.columns if not column.is_margin]
    texts = [column for column in columns if column.final.type == "text" and not context.declared_type(column.name)]
    inferred = [column for column in texts if not column.known]
    refuse_slips(table)
    note_codes(table)
    _note_bare_exponents(table, columns)
    _note_mixed_marks(table, inferred)
    _note_short_years(table, columns)
    _note_spoilt(table, [column for column in inferred if not _is_quoted(table, column)])
    if not table.cells.grids[0].empty_is_missing:  # JSON has no titles, totals or quotes of its own
        return
    _note_totals(table, columns)
    _note_swallowed_rows(table, columns)
    _note_rows(table, columns)
    _note_single_quotes(table, texts)


def _is_quoted(table: TypedTable, column: TextColumn) -> bool:
    return fold(column.name) in table.cells.named - table.cells.unquoted


def _output(table: TypedTable, column: TextColumn) -> str:
    return identifier(table.context.final_name(column.name))


def _ask(table: TypedTable, values: Sequence[str], condition: str = "true") -> Sequence[int]:
    """Aggregates over the table that was made, which is faster to read than its files."""
    query = f"SELECT {', '.join(values)} FROM {identifier(table.context.name)} WHERE {condition}"
    return table.context.db.execute(query).fetchall()[0] if values else ()


def _place(table: TypedTable, column: TextColumn, condition: str) -> str:
    found = table.cells.first(column.name, condition, within=_NEAR)
    return found.place if found else f"{table.cells.grids[0].label}, column '{column.name}'"


def note_codes(table: TypedTable) -> None:
    """Of text such as 1.10, in a folder's name or in a format that has numbers of its own."""
    context = table.context
    for column in table.columns:
        name, kind = column.name, column.final.type
        if fold(name) not in table.cells.codes or context.declared_type(name) or context.source.decimal:
            continue
        if kind in NUMERIC:
            context.note(
                f"Column '{name}' is stored as numbers, so text in it loses its spelling, as 1.10 becomes 1.1. "
                f"Say whether it is {kind} or text in source.types."
            )
        elif not column.known and not _is_quoted(table, column) and _share(column, _NUMBER) == 1:
            context.skip(
                f"Column '{name}' has numbers that are given as text, so it is text. "
                f"source.types: {{{name}: float}} reads them as numbers."
            )


def _note_bare_exponents(table: TypedTable, columns: Sequence[TextColumn]) -> None:
    """Of floats such as 12E3, unless a sign or a decimal mark somewhere in the column shows that they are numbers."""
    pattern = f"{_DIGITS}|{_BARE_EXPONENT}"
    suspects = [
        column
        for column in columns
        if column.final.type == "float" and not table.cells.has_numbers and not table.context.declared_type(column.name)
        if _share(column, _BARE_EXPONENT) and _share(column, pattern) == 1
    ]
    shown = table.cells.aggregate([f"bool_or({_unlike(column.cell, pattern)})" for column in suspects])
    for column in compress(suspects, map(not_, shown)):
        table.context.note(
            f"Column '{column.name}' was read as numbers, but may hold codes: one like 12E3 becomes 12000. "
            "Say whether it is float or text in source.types."
        )


def _note_mixed_marks(table: TypedTable, columns: Sequence[TextColumn]) -> None:
    for column in (column for column in columns if _share(column, _NUMBER) == 1 and not _is_quoted(table, column)):
        if all(any(map(BY_STYLE[mark].is_shown_by, column.seen)) for mark in ".,"):
            table.context.note(
                f"Column '{column.name}' mixes the decimal point and the decimal comma, which made it text. "
                f"If it is text, set source.types: {{{column.name}: text}}."
            )


def _note_short_years(table: TypedTable, columns: Sequence[TextColumn]) -> None:
    """Of dates such as 24/03/14, unless one of them, or the format, shows that the year is not first."""
    if BY_STYLE["dmy"].is_set_by(table.context.source):
        return
    for column in columns:
        if column.final.style == "dmy" and 0 < _share(column, _SHORT_YEAR) == _share(column, _YEAR_FIRST):
            table.context.note(
                f"Column '{column.name}' has dates whose year of two digits was taken to be last; "
                "source.date_format says where it is."
            )


def _share(column: TextColumn, pattern: str) -> float:
    """Of the distinct values seen, those that match."""
    values = [column.text.as_text(value).strip() for value in column.seen if value.strip()]
    return sum(re.fullmatch(pattern, value, re.ASCII) is not None for value in values) / max(len(values), 1)


def _note_spoilt(table: TypedTable, columns: Sequence[TextColumn]) -> None:
    """Of columns that are text only because of a few values."""
    suspects = [
        (column, what, pattern)
        for column in columns
        for what, pattern in (("numbers", _NUMBER), ("dates", _DATE))
        if _share(column, pattern) >= 0.3 and not (what == "dates" and _share(column, _NUMBER) >= 0.3)
    ]
    counts = _ask(
        table,
        [
            f"count(*) FILTER ({test})"
            for column, _, pattern in suspects
            for test in (f"trim({_output(table, column)}) <> ''", _unlike(_output(table, column), pattern))
        ],
    )
    spoilt = [
        (*each, odd) for each, own, odd in zip(suspects, counts[::2], counts[1::2], strict=True) if 0 < odd <= own / 2
    ]
    for column, what, pattern, odd in spoilt[:_MOST_NOTES]:
        table.context.note(
            f"{_place(table, column, _unlike(column.text.cell(column.cell), pattern))}: {counted(odd, 'value')} among "
            f"{what} made the column text. For a row of totals set source.footer_rows, for a word that means missing "
            f"source.null_values; if it is text, set source.types: {{{column.name}: text}}."
        )
    if rest := [column.name for column, *_ in spoilt[_MOST_NOTES:]]:
        table.context.note(
            f"So it is with {counted(len(rest), 'more column')}: {', '.join(rest[:20])}{'…' * (len(rest) > 20)}."
        )


def _unlike(value: str, pattern: str) -> str:
    return f"trim({value}) <> '' AND NOT regexp_full_match(trim({value}), {literal(pattern)})"


def _note_totals(table: TypedTable, columns: Sequence[TextColumn]) -> None:
    """A row is labelled as a total, or has a vague label or none and holds the sum of the others."""
    advice = "this looks like a row of totals, and was read as data. source.footer_rows leaves out the last rows."
    texts = [column for column in columns if column.final.type == "text"]
    for column in texts[:3]:
        if table.context.declared_type(column.name):
            continue
        value = _output(table, column)
        # Further right, the label of a total has nothing before it.
        alone = "true" if column in columns[:2] else f"{_output(table, columns[0])} IS NULL"
        rows, totals = _ask(table, ["count(*)", f"count(*) FILTER ({_labelled(value, _TOTAL, alone)})"])
        if 0 < totals <= max(rows / 2, 1):
            return table.context.note(f"{_place(table, column, _labelled(column.cell, _TOTAL))}: {advice}")
    first, value = columns[0], _output(table, columns[0])
    is_label = first.final.type == "text" and not table.context.declared_type(first.name)
    if _holds_the_sums(table, columns, f"{value} IS NULL"):
        table.context.note(f"{table.cells.grids[0].label}, the row without '{first.name}': {advice}")
    elif is_label and _holds_the_sums(table, columns, _labelled(value, _MAYBE_TOTAL)):
        table.context.note(f"{_place(table, first, _labelled(first.cell, _MAYBE_TOTAL))}: {advice}")
    return None


def _labelled(value: str, pattern: str, condition: str = "true") -> str:
    return f"CASE WHEN {condition} AND strlen({value}) < 40 THEN regexp_full_match({value}, {literal(pattern)}) END"


def _holds_the_sums(table: TypedTable, columns: Sequence[TextColumn], row: str) -> bool:
    """Whether just one row meets a condition, and one of its numbers is the sum of the others in that column."""
    numbers = [f"{_output(table, column)}::DOUBLE" for column in columns if column.final.type in NUMERIC][:20]
    if not numbers or not _ask(table, [f"count(*) FILTER ({row}) = 1 AND count(*) > 2"])[0]:
        return False
    sums = [(f"sum({number})", f"sum({number}) FILTER ({row})") for number in numbers]
    return any(_ask(table, [f"abs({every} - 2 * {own}) < 1e-9 * abs({own})" for every, own in sums]))


def _is_name(value: str, column: TextColumn) -> str:
    """A byte-order mark in the middle of a file is read as text, and so are the quotes after it."""
    bare = f"""trim({value}, '{_BOM}" ')"""
    return f"CASE WHEN contains({value}, {literal(column.name)}) THEN {bare} = {literal(column.name)} END"


def _note_rows(table: TypedTable, columns: Sequence[TextColumn]) -> None:
    """Of a header that is repeated, as where files were joined end to end, and of comments as wide as the rows."""
    first, context = columns[0], table.context
    if first.final.type != "text" or context.declared_type(first.name):
        return
    named = [column for column in columns[:5] if not column.unnamed]
    repeats = " AND ".join(_is_name(f"{_output(table, column)}::VARCHAR", column) for column in named)
    tests = ["true", repeats or "false", f"starts_with({_output(table, first)}, '# ')"]
    rows, headers, comments = _ask(table, [f"count(*) FILTER ({test})" for test in tests])
    if headers:
        place = _place(table, named[0], _is_name(named[0].cell, named[0]))
        context.note(f"{place}: {counted(headers, 'row')} with the column names again, read as data.")
    if 0 < comments <= rows / 2 and not context.source.comment and table.cells.grids[0].unit == "line":
        place = _place(table, first, f"starts_with({first.cell}, '# ')")
        context.note(
            f'{place}: {counted(comments, "row")} like a comment, read as data. source.comment: "#" skips them.'
        )


def _note_swallowed_rows(table: TypedTable, columns: Sequence[TextColumn]) -> None:
    """Two stray quotes in a column, such as ditto marks, make one value of all that lies between them."""
    source = table.context.source
    grids = [grid for grid in table.cells.grids if grid.delimiter]
    texts = [column for column in columns if column.final.type == "text"]
    if "quote" in source.model_fields_set or not grids:
        return
    values = [_output(table, column) for column in texts]
    broken = _ask(table, [f"bool_or(contains({value}, chr(10)) OR contains({value}, chr(13)))" for value in values])
    for column in compress(texts, broken):
        layouts = {
            (grid.delimiter, at, len(grid.names) - len(source.folder_columns))
            for grid in grids
            for at, name in enumerate(grid.names)
            if fold(name or f"column_{at + 1}") == fold(column.name)
        }
        test = " OR ".join(_spans_rows(column.cell, *layout) for layout in layouts)
        if test and (found := table.cells.first(column.name, test, within=_NEAR)):
            table.context.note(
                f"{found.place}: a quoted value runs over lines that look like rows, so a stray quote may have "
                "swallowed them. If quotes are text in this file, set source.quote: none; if the value is right, "
                "set source.quote: '\"'."
            )


def _spans_rows(value: str, delimiter: str, at: int, width: int) -> str:
    """Whether a value's first line would complete the row that it is in, and its last line would begin one."""
    lines = f"regexp_split_to_array({value}, '[\\r\\n]+')"
    first, last = (f"len(string_split({lines}[{end}], {literal(delimiter)}))" for end in (1, -1))
    return f"(len({lines}) > 1 AND {first} >= {width - at} AND {last} = {at + 1})"


def _note_single_quotes(table: TypedTable, columns: Sequence[TextColumn]) -> None:
    grid, source = table.cells.grids[0], table.context.source
    quoted = next((column for column in columns if _share(column, "(?s)'.*'") == 1), None)
    if quoted and grid.unit == "line" and "quote" not in source.model_fields_set:
        table.context.note(
            f"{grid.label}, column '{quoted.name}': the values are in single quotes. source.quote: \"'\" drops them."
        )
