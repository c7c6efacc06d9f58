"""What a rule must read to judge a table after a change, given what it found before."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from assay.sql.build import Sql

# What gives the same value for the same row, whenever it is asked. Whatever is not listed is taken not to.
_STEADY = frozenset(
    """
    Column Identifier Literal Null Boolean Star Paren Tuple Var DataType DataTypeParam Interval Cast TryCast Collate
    And Or Not Is In Between EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ Case If Coalesce Nullif Greatest Least
    Add Sub Mul Div IntDiv Mod Neg Pow Sqrt Abs Sign Round Floor Ceil Trunc Ln Log Exp IsNan IsInf
    Like ILike Escape SimilarTo RegexpLike RegexpILike RegexpFullMatch RegexpReplace RegexpExtract
    DPipe Concat ConcatWs Lower Upper Length Trim Substring Left Right Replace StrPosition StartsWith EndsWith Contains
    Pad Reverse SplitPart MD5 Extract DateTrunc TimestampTrunc DateDiff DateAdd DateSub AtTimeZone TimeToStr StrToTime
    Date Year Quarter Month Week Day DayOfWeek DayOfWeekIso DayOfMonth DayOfYear Hour Minute Second TimeToUnix
    JSONExtract JSONExtractScalar JSONPath JSONPathRoot JSONPathKey JSONPathSubscript
    Count CountIf Sum Avg Min Max Filter Where
    """.split()  # noqa: SIM905
)
_CLOCKS = (exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp, exp.Localtime, exp.Localtimestamp)
_TEXTS = (exp.RawString, exp.ByteString, exp.UnicodeString, exp.National)
_UNKNOWN = (exp.Anonymous, exp.Rand, exp.Uuid, exp.TableSample)
_CLOCK_WORDS = re.compile(r"\b(now|today|tomorrow|yesterday|get_current_timestamp|\w+_timestamp)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Needs:
    """The changed rows, unless it says more."""

    key: Sequence[str] = ()  # and the rows that share their values of these columns
    scan: str = ""  # the whole table, and why

    def __str__(self) -> str:
        if self.scan:
            return f"scans the table, since {self.scan}"
        return "reads the changed rows" + (f", and looks up {', '.join(self.key)}" if self.key else "")


def _reads_clock(node: Sql) -> bool:
    is_word = isinstance(node, (exp.Anonymous, *_TEXTS)) or (isinstance(node, exp.Literal) and node.is_string)
    return isinstance(node, _CLOCKS) or (is_word and bool(_CLOCK_WORDS.search(node.name)))


def _reads_function(node: Sql) -> bool:
    """Such as read_csv, whose rows no gate watches."""
    return isinstance(node, exp.Table) and not isinstance(node.this, exp.Identifier)


def may_vary(tree: Sql) -> bool:
    """Whether SQL may give the same tables another answer tomorrow."""
    return any(_reads_clock(node) or _reads_function(node) or isinstance(node, _UNKNOWN) for node in tree.walk())


def _unsteady(node: Sql) -> str:
    if _reads_clock(node):
        return "it reads the clock"
    if isinstance(node, exp.Query | exp.Exists):
        return "it has a query"
    if isinstance(node, exp.Window):
        return "it has a window"
    if type(node).__name__ in _STEADY:
        return ""
    what = node.name if isinstance(node, exp.Anonymous) else node.sql_name() if isinstance(node, exp.Func) else node.key
    return f"Assay cannot work `{what.lower()}` out from the changed rows"


def why_scan(trees: Iterable[Sql]) -> str:
    """Why this SQL may give an unchanged row another value than it did before. Empty if it cannot."""
    return next(filter(None, (_unsteady(node) for tree in trees for node in tree.walk())), "")
