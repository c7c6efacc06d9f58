"""How text becomes typed values: inference, stored and declared types, and what is ambiguous or does not fit."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

MARCH_14 = date(2024, 3, 14)


def column(*values, delimiter=","):
    return f"key{delimiter}v\n" + "".join(f'k{delimiter}"{value}"\n' for value in values)


@pytest.mark.parametrize(
    ("written", "kind", "values"),
    [
        (["1", "-2", ""], "BIGINT", [1, -2, None]),
        ([" 1", "+2 ", " ", "−3"], "BIGINT", [1, 2, None, -3]),
        (["9223372036854775807", "-9223372036854775808"], "BIGINT", [2**63 - 1, -(2**63)]),
        (["1,234", "12,345,678", "1 000", "1’000", "1,00,000"], "BIGINT", [1234, 12345678, 1000, 1000, 100000]),
        (["1", "1.5", "1e-3", ".5", "inf"], "DOUBLE", [1, 1.5, 0.001, 0.5, float("inf")]),
        (["(1,200.50)", "3-", "+1.5", "１２．５"], "DOUBLE", [-1200.5, -3, 1.5, 12.5]),
        (["1.234"], "DOUBLE", [1.234]),
        (["1,5", "1.000,25"], "DOUBLE", [1.5, 1000.25]),
        (["9007199254740993", "0.5"], "DECIMAL(38,9)", [9007199254740993, Decimal("0.5")]),
        (["true", "FALSE", " True"], "BOOLEAN", [True, False, True]),
        (["10:30:00", "23:59:59.5"], "TIME", [time(10, 30), time(23, 59, 59, 500000)]),
        (["2024-03-14", "2024-03-14 10:30"], "TIMESTAMP", [datetime(2024, 3, 14), datetime(2024, 3, 14, 10, 30)]),
        (["3/14/2024 12:05 AM"], "TIMESTAMP", [datetime(2024, 3, 14, 0, 5)]),
        (["2024-03-14T10:00:00+02:00"], "TIMESTAMPTZ", [datetime(2024, 3, 14, 8, tzinfo=UTC)]),
        (["Thu, 14 Mar 2024 10:00:00 GMT"], "TIMESTAMPTZ", [datetime(2024, 3, 14, 10, tzinfo=UTC)]),
        (["14.03.2024 10:00 -0530"], "TIMESTAMPTZ", [datetime(2024, 3, 14, 15, 30, tzinfo=UTC)]),
        (["01/01/2024"], "DATE", [date(2024, 1, 1)]),
        (["03.04.2024"], "DATE", [date(2024, 4, 3)]),
    ],
)
def test_inference(read, written, kind, values):
    table = read(column(*written))
    assert (table.types["v"], table["v"]) == (kind, values)


@pytest.mark.parametrize(
    "written",
    [
        ["007", "12"],
        ["9223372036854775808", "1"],
        ["12345678901234567890123"],
        ["+4915112345678"],
        ["0x1F", "1_000"],
        ["12E345"],
        ["(1)", "(2)"],
        ["$5", "5%"],
        ["NaN", "Inf"],
        ["yes", "NO"],
        ["1.2.3", "10.11.12"],
        ["1.5", "1,5"],
        [" padded ", "NA", "null"],
        [" "],
    ],
)
def test_text_survives(read, written):
    table = read(column(*written))
    assert (table.types["v"], table["v"]) == ("VARCHAR", written)


def test_other_date_spellings(read):
    spelt = ["2024/3/14", "14/03/2024", "14-03-2024", "14.3.2024", "14-Mar-24", "14 March 2024", "Mar 14, 2024"]
    spelt += ["March 14th, 2024", "Thursday, March 14, 2024", "2024年3月14日", "14/3/24", "2024-03-14"]
    assert read(column(*spelt))["v"] == [MARCH_14] * len(spelt)


@pytest.mark.parametrize(
    ("first", "last", "kind", "value"),
    [
        ("1", "1.5", "DOUBLE", 1.5),
        ("1", "007", "VARCHAR", "007"),
        ("", "7", "BIGINT", 7),
        ("2024-03-14", "2024-03-14 10:00:00", "TIMESTAMP", datetime(2024, 3, 14, 10)),
        ("03/04/2024", "03/14/2024", "DATE", MARCH_14),
        ("03/04/2024", "14/03/2024", "DATE", MARCH_14),
        ("03/04/2024", "soon", "VARCHAR", "soon"),
    ],
)
def test_the_last_row_has_a_say(read, first, last, kind, value):
    table = read(column(*[first] * 3000, last))
    assert (table.types["v"], table["v"][-1], len(table.rows)) == (kind, value, 3001)


def test_ambiguous_dates(read, refusal):
    content = column("01/01/2024", "03/04/2024")
    message = refusal(content)
    assert "line 3, column 'v': '03/04/2024' is ambiguous" in message
    assert "source.date_format" in message
    assert read(content, date_format="%d/%m/%Y")["v"][1] == date(2024, 4, 3)
    assert read(column("03/04/2024 10:00"), date_format="%m/%d/%Y")["v"] == [datetime(2024, 3, 4, 10)]
    assert read("a,b\n03/04/2024,13/04/2024\n")["a"] == [date(2024, 4, 3)]
    assert "ambiguous" in refusal(content, stored={"v": "date"})


def test_ambiguous_numbers(read, refusal):
    content = column("1.234", "5", delimiter=";")
    assert "source.decimal" in refusal(content)
    assert "source.decimal" in refusal(column(*["5"] * 3000, "1,234", delimiter="\t"))
    assert read(content, decimal=",")["v"] == [1234, 5]
    assert read(content, decimal=".")["v"] == [1.234, 5]
    assert read("a;b\n1.234;1,5\n").rows == [(1234, 1.5)]
    assert read("a\tb\n1.234\tx\n").rows == [(1.234, "x")]


@pytest.mark.parametrize("kind", ["integer", "float"])
def test_a_stored_type_does_not_change_what_a_number_means(read, refusal, kind):
    assert "source.decimal" in refusal(column("1.000", delimiter=";"), stored={"v": kind})
    assert read(column("1.000"), stored={"v": kind})["v"] == [1]


@pytest.mark.parametrize(
    ("written", "options"),
    [
        (["2024-02-28", "2024-02-30"], {}),
        (["13/01/2024", "01/13/2024"], {}),
        (["14/03/24", "14/03/55"], {}),
        (["01/02/2024", "03/14/2024"], {"date_format": "%d/%m/%Y"}),
    ],
)
def test_a_date_that_cannot_be_read_is_reported(refusal, written, options):
    assert f"line 3, column 'v': '{written[1]}' is not a date" in refusal(column(*written), **options)


@pytest.mark.parametrize(
    ("kind", "good", "bad", "wider"),
    [
        ("integer", "1", "1.5", "float"),
        ("integer", "1", "1.234", "float"),
        ("integer", "1", "007", "text"),
        ("integer", "1", "9223372036854775808", "text"),
        ("float", "1.5", "n/a", "text"),
        ("decimal(10,2)", "1.50", "1.505", "decimal"),
        ("boolean", "yes", "maybe", "text"),
        ("date", "2024-03-14", "2024-03-14 10:00:00", "timestamp"),
        ("timestamp", "2024-03-14 10:00:00", "2024-03-14 10:00:00Z", "timestamptz"),
    ],
)
def test_a_value_that_does_not_fit_the_stored_type(refusal, kind, good, bad, wider):
    message = refusal(column(*[good] * 1500, bad), stored={"v": kind})
    assert f"data.csv, line 1502, column 'v': '{bad}' is not" in message
    assert f"source.types: {{v: {wider}}}" in message


def test_a_lone_fraction_is_not_read_as_thousands_to_fit_an_integer(refusal):
    assert "'1.234' is not an integer" in refusal(column("1.234"), stored={"v": "integer"})


def test_stored_types_replace_inference_and_declared_types_replace_both(read):
    stored = {"a": "text", "b": "float", "c": "integer", "d": "date", "e": "boolean"}
    content = "a,b,c,d,e\n1,2,3.0,20240314,Y\n"
    assert read(content, stored=stored).rows == [("1", 2.0, 3, MARCH_14, True)]
    assert read(content, stored=stored, types={"C": "text"})["c"] == ["3.0"]


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        ("integer", "007", 7),
        ("decimal", "0.1234567890123456789", Decimal("0.1234567890123456789")),
        ("decimal", "1,200.10", Decimal("1200.1")),
        ("time", "9:05 pm", time(21, 5)),
        ("timestamp", "2024-03-14T10:00:00Z", datetime(2024, 3, 14, 19)),
        ("timestamptz", "2024-03-14 09:00:00", datetime(2024, 3, 14, tzinfo=UTC)),
        ("binary", "ab", b"ab"),
    ],
)
def test_declared_types(read, kind, written, value):
    assert read(column(written), types={"v": kind}, timezone="Asia/Tokyo")["v"] == [value]


def test_a_date_format_of_its_own(read):
    assert read(column("03.04.2024 10:00"), date_format="%m.%d.%Y")["v"] == [datetime(2024, 3, 4, 10)]
    assert read("a,b\n14032024,7\n", date_format="%d%m%Y").rows == [(MARCH_14, 7)]


def test_a_misspelt_column_in_types(refusal):
    assert "Did you mean 'amount'?" in refusal("id,amount\n1,2\n", types={"amuont": "float"})


@pytest.mark.parametrize("row", ["1,secret", "1,secret,x", '1,"secret', "secret,1"])
def test_sensitive_values_stay_out_of_messages(refusal, row):
    message = refusal(f"a,pin\n1,2\n{row}\n", types={"a": "integer", "pin": "integer"}, sensitive=["a", "PIN"])
    assert "line 3" in message
    assert "secret" not in message
