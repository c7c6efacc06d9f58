"""Snowflake for tests: the fakesnow emulator, or the real account at ASSAY_TEST_SNOWFLAKE_URL."""

import os
import uuid
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest import mock
from urllib.parse import urlsplit

import duckdb
import fakesnow
import fakesnow.transforms
from sqlglot import exp

from assay.warehouse import open_warehouse
from tests.support.tables import quoted, select_of

REAL_URL = os.environ.get("ASSAY_TEST_SNOWFLAKE_URL")
EMULATED_URL = "snowflake://tests:s3cr3t-of-the-tests@fakesnow/ANALYTICS"

os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"


def offline_duckdb():
    """Within it, a database that the emulator opens cannot download an extension."""
    connect, offline = duckdb.connect, {"autoinstall_known_extensions": False, "threads": 1}

    def connect_offline(*arguments, config=(), **options):
        return connect(*arguments, config=dict(config) | offline, **options)

    return mock.patch("duckdb.connect", connect_offline)


def _with_time_zones(alter_session):
    """The emulator has no ALTER SESSION SET TIMEZONE. This passes it on to the DuckDB session behind it."""

    def transform(node):
        setting = isinstance(node, exp.Alter) and node.kind == "SESSION" and node.find(exp.EQ)
        if setting and setting.this.name == "TIMEZONE":
            return exp.Command(this="SET", expression=f"SESSION TimeZone = {setting.expression.sql()}")
        return alter_session(node)

    return transform


@contextmanager
def emulator():
    with ExitStack() as stack:
        with offline_duckdb():
            stack.enter_context(fakesnow.patch())
        zones = _with_time_zones(fakesnow.transforms.alter_session)
        stack.enter_context(mock.patch("fakesnow.transforms.alter_session", zones))
        # It would also add up every column as floats, and skip text that is no number, where Snowflake does neither.
        stack.enter_context(mock.patch("fakesnow.transforms.numeric_agg_implicit_cast", lambda node: node))
        yield


class Account:
    def __init__(self, url, connection):
        self.parts, self.connection = urlsplit(url), connection
        self.database = self.parts.path.split("/")[1]

    def url(self, schema=""):
        return self.parts._replace(path=f"/{self.database}/{schema}").geturl()

    def run(self, statement):
        return self.connection.cursor().execute(statement).fetchall()

    @contextmanager
    def new_schema(self):
        name = f"ASSAY_TEST_{uuid.uuid4().hex[:12].upper()}"
        self.run(f"create schema {name}")
        try:
            yield name
        finally:
            self.run(f"drop schema {name}")

    def put(self, schema, name, table):
        """Every name is quoted, and so keeps its case."""
        types = {"timestamp": "timestamp_ntz", "timestamptz": "timestamp_tz", "time64[us]": "time", "float": "double"}
        rows = select_of(
            table, types=types, text=lambda word: exp.convert(word).sql("snowflake"), from_hex="hex_decode_binary"
        )
        self.run(f"create or replace table {schema}.{quoted(name)} as select * from ({rows})")


@cache
def shared_account(config):
    """One for a whole pytest session."""
    stack = ExitStack()
    config.add_cleanup(stack.close)
    if not REAL_URL:
        stack.enter_context(emulator())
    url = REAL_URL or EMULATED_URL
    return Account(url, stack.enter_context(open_warehouse(url)).connection)
