"""Python sources, and finding the functions that rule files name."""

import os.path
from datetime import UTC, datetime

import pytest

from assay.errors import SourceError
from assay.sources import import_function


@pytest.fixture
def define(tmp_path):
    def define(body, parameters=""):
        header = f"import pandas as pd, pyarrow as pa\ndef rows({parameters}):\n"
        (tmp_path / "feed.py").write_text(header + "".join(f"    {line}\n" for line in body.splitlines()))
        return "feed:rows"

    return define


def test_a_returned_frame(read, define):
    function = define("return pd.DataFrame({'A': [1], 'b': [None], 'c': [7]})")
    table = read(python=function, stored={"a": "integer", "b": "date"}, types={"c": "text"})
    assert (table.types, table.rows) == ({"a": "BIGINT", "b": "DATE", "c": "VARCHAR"}, [(1, None, "7")])


def test_yielded_batches_are_united_by_name(read, define):
    function = define(
        "yield pd.DataFrame({'a': [1], 'b': [None]})\nyield pd.DataFrame()\nyield pa.table({'b': [True], 'a': [1.5]})"
    )
    assert read(python=function).rows == [(1, None), (1.5, True)]


def test_no_batches(read, refusal, define):
    function = define("yield from ()")
    assert read(python=function, stored={"a": "text"}).rows == []
    assert "is empty" in refusal(python=function)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("pass", "feed:rows returned nothing"),
        ("return [{'a': 1}]", "batch 1 of feed:rows is a dict"),
        ("yield pa.table({'a': [1]})\nyield pa.table({'a': ['x']})", "VARCHAR in batch 2 of feed:rows"),
        ("yield pa.table({'a': [1]})\n1 / 0", "feed.py, line 4"),
        ("raise OSError('no ftp://me:hunter2@place')", "OSError: no ftp://me:***@place"),
        ("raise SystemExit(0)", "SystemExit"),
        ("return (", "SyntaxError"),
    ],
)
def test_failures(refusal, define, body, problem):
    assert problem in refusal(python=define(body))


def test_an_exception_may_quote_a_sensitive_value(refusal, define):
    assert "hunter2" not in refusal(python=define("int('hunter2')"), sensitive=["pin"])


@pytest.mark.parametrize(("parameters", "value", "day"), [("start, end", "(end - start).days", 2), ("", "0", 0)])
def test_the_window_goes_to_a_function_that_takes_it(read, define, parameters, value, day):
    window = ("at", datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 3, tzinfo=UTC))
    assert read(python=define(f"return pa.table({{'a': [{value}]}})", parameters), window=window).rows == [(day,)]


def test_modules_of_one_name_in_two_locations_stay_apart(tmp_path):
    for location in ("one", "two"):
        (tmp_path / location / "tables/feed").mkdir(parents=True)
        (tmp_path / location / "neighbour.py").write_text(f"NAME = {location!r}")
        (tmp_path / location / "feed.py").write_text("import neighbour\ndef name(): return neighbour.NAME")
    names = [import_function("feed:name", tmp_path / location / "tables")() for location in ("one", "two", "one")]
    assert names == ["one", "two", "one"]


def test_packages_and_installed_modules(tmp_path):
    (tmp_path / "feeds").mkdir()
    (tmp_path / "feeds/common.py").write_text("VALUE = 7")
    (tmp_path / "feeds/daily.py").write_text("def value():\n    from .common import VALUE\n    return VALUE")
    assert import_function("feeds.daily:value", tmp_path)() == 7
    assert import_function("os.path:join", tmp_path) is os.path.join


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        ("absent:f", "there is no module 'absent'"),
        ("absent.inner:f", "there is no module 'absent.inner'"),
        ("broken:f", "No module named 'not_installed'"),
        ("json:lodas", "Did you mean 'loads'"),
        ("json", "module:function"),
    ],
)
def test_a_function_that_cannot_be_imported(tmp_path, reference, problem):
    (tmp_path / "broken.py").write_text("import not_installed")
    with pytest.raises(SourceError, match=problem):
        import_function(reference, tmp_path)
