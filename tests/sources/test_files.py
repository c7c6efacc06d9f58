"""Finding files, globs, archives, and files behind URLs."""

import bz2
import gzip
import lzma
import os
import threading
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from assay.errors import SourceError
from assay.sources import NoFiles, Source, files, find_files, natural_order, unpack
from tests.sources.saving import zipped

CSV = b"a,b\n1,x\n"


def names(path, base):
    return [file.url.rpartition("/")[2] for file in find_files(Source(path=path), base)]


def test_finding_files(tmp_path, monkeypatch):
    base = tmp_path / "tables [old]"
    (base / "deep").mkdir(parents=True)
    for name in ("b.csv", "a.csv", "[a].csv", ".partial.csv", "~$a.csv", "deep/c.csv"):
        (base / name).write_bytes(CSV)
    monkeypatch.setenv("HOME", str(base))
    assert names("*.csv", base) == names(f"{base}/*.csv", tmp_path) == ["[a].csv", "a.csv", "b.csv"]
    assert names("[a].csv", base) == ["[a].csv"]
    assert names("../[ab].csv", base / "deep") == ["a.csv", "b.csv"]
    assert (
        names("**/c.csv", base) == names("~/deep/*", tmp_path) == names(f"file://{base}/deep/c.csv", base) == ["c.csv"]
    )


def test_names_are_ordered_as_people_order_them():
    ordered = ["a-2", "a-09", "a-9", "a-10", "a-10.1", "a.csv", "a1.csv", "a" + "9" * 5000, "a_1", "b"]
    assert sorted(set(ordered), key=natural_order) == ordered


def test_a_stamp_changes_with_a_file_of_the_same_size_and_time(tmp_path):
    def stamp():
        return find_files(Source(path="a.csv"), tmp_path)[0].stamp

    (tmp_path / "a.csv").write_bytes(CSV)
    os.utime(tmp_path / "a.csv", (0, 0))
    before, changed = stamp(), (tmp_path / "a.csv").stat().st_ctime_ns
    assert stamp() == before
    while (tmp_path / "a.csv").stat().st_ctime_ns == changed:  # the kernel's clock for files is coarse
        (tmp_path / "a.csv").write_bytes(CSV.upper())
        os.utime(tmp_path / "a.csv", (0, 0))
    assert stamp() != before


def test_a_files_time_and_content(tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV)
    os.utime(tmp_path / "a.csv", (0, 86400))
    [file] = find_files(Source(path="a.csv"), tmp_path)
    assert (file.modified, b"".join(file.chunks())) == (datetime(1970, 1, 2, tzinfo=UTC), CSV)


@pytest.mark.parametrize(
    ("path", "kind", "problem"),
    [
        ("order.csv", SourceError, "order.csv does not exist. Did you mean 'orders.csv'?"),
        ("*.json", NoFiles, "*.json"),
        ("gone/*.csv", SourceError, "gone does not exist"),
        (".", SourceError, "is a folder"),
        (None, SourceError, "--data"),
        ("package://no_such_package/a.csv", SourceError, "no Python package 'no_such_package'"),
        ("nosuch://me:hunter2@place/a.csv", SourceError, "nosuch://me:***@place/a.csv"),
    ],
)
def test_nothing_found(tmp_path, path, kind, problem):
    (tmp_path / "orders.csv").write_bytes(CSV)
    with pytest.raises(SourceError) as raised:
        find_files(Source(path=path), tmp_path)
    assert type(raised.value) is kind
    assert problem in str(raised.value)


def test_files_of_a_glob_are_united_by_name(read, refusal, tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,x\n")
    (tmp_path / "2.csv").write_bytes("c;A\né;2,5\n".encode("utf-16"))
    assert read(path="*.csv").rows == [(1, "x", None), (2.5, None, "é")]
    assert "2.csv, line 2, column 'a'" in refusal(path="*.csv", stored={"a": "integer"})
    (tmp_path / "3.csv").write_text("x,y\n1,2\n")
    assert "3.csv has no column in common with" in refusal(path="*.csv")


@pytest.mark.parametrize("grown", [b"", b"3,z\n"])
def test_a_file_beside_its_compressed_copy_is_warned_of(read, tmp_path, grown):
    (tmp_path / "a.csv").write_bytes(b"a,b\n1,x\n" + grown)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n1,x\n"))
    [note] = read(path="a.*").reading.notes
    assert "a.csv.gz differ in name only by compression" in note
    assert read(path="*.gz").reading.notes == []


def test_files_of_the_same_content_are_told_of(read, tmp_path):
    rows = b"a,b\n" + b"1,x\n" * 20_000
    (tmp_path / "1.csv").write_bytes(rows + b"2,y\n")
    (tmp_path / "2.csv").write_bytes(rows + b"3,z\n")
    assert read(path="*").reading.skipped == []
    (tmp_path / "3.csv.gz").write_bytes(gzip.compress(rows + b"2,y\n"))
    reading = read(path="*").reading
    assert reading.notes == []
    assert reading.skipped == [f"{tmp_path}/1.csv and {tmp_path}/3.csv.gz have the same content, and both were read."]


def test_many_files(read, tmp_path):
    for number in range(300):
        (tmp_path / f"{number:03}.csv").write_text(f"a,b\n{number},x\n")
    assert read(path="*.csv")["a"] == list(range(300))


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("a.csv.gz", gzip.compress(CSV)),
        ("a.csv.bz2", bz2.compress(CSV)),
        ("a.jsonl.xz", lzma.compress(b'{"a": 1, "b": "x"}')),
        ("plain.csv.gz", CSV),
        ("a.zip", zipped({"../in/a.csv": CSV, "__MACOSX/._a.csv": "x", "README.txt": "x"})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_archives(read, path, content):
    assert read(content, path=path).rows == [(1, "x")]


def test_choosing_members(read, refusal):
    content = zipped({"1.csv": CSV, "2.csv": "a,b\n2,y\n"})
    assert "choose with source.member" in refusal(content, path="a.zip")
    assert "holds no '3.csv'" in refusal(content, path="a.zip", member="3.csv")
    assert read(content, path="a.zip", member="2.csv")["a"] == [2]
    assert read(content, path="a.zip", member="*.csv")["a"] == [1, 2]


def test_files_that_are_no_table(refusal):
    assert "damaged or cut short" in refusal(gzip.compress(CSV * 100)[:-6])
    assert "archive inside an archive" in refusal(zipped({"a.zip": zipped({"a.csv": CSV})}))
    assert "is a web page" in refusal("<!DOCTYPE html><p>Sign in")
    assert "is empty" in refusal(gzip.compress(b""))
    assert "not text" in refusal(bytes(range(256)) * 4)


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, lambda content: zipped({"a.csv": content}), lambda content: zipped({"xl/workbook.xml": content})],
)
def test_an_archive_that_expands_past_the_limit(refusal, monkeypatch, pack):
    monkeypatch.setattr(unpack, "ALWAYS_EXPANDS_TO", 1 << 20)
    assert "expands past the limit" in refusal(pack(CSV * 500_000))


def test_a_large_archive_of_ordinary_ratio_is_read(read, monkeypatch):
    monkeypatch.setattr(unpack, "ALWAYS_EXPANDS_TO", 1000)
    content = "a,b\n" + "".join(f"{number},x\n" for number in range(5000))
    assert len(read(gzip.compress(content.encode())).rows) == 5000


@pytest.fixture
def bucket(monkeypatch):
    import boto3
    import fsspec
    from moto.server import ThreadedMotoServer

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"})
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="dummy", aws_secret_access_key="dummy"
    )
    client.create_bucket(Bucket="landing")
    yield lambda key, content: client.put_object(Bucket="landing", Key=key, Body=content)
    server.stop()


def test_s3(bucket, db, read, refusal, tmp_path):
    with pytest.raises(NoFiles):
        names("s3://landing/in/*.gz", tmp_path)
    bucket("in/1.csv.gz", gzip.compress(CSV))
    [file] = find_files(Source(path="s3://landing/in/*.gz"), tmp_path)
    assert file.url == "s3://landing/in/1.csv.gz"
    assert abs(datetime.now(UTC) - file.modified) < timedelta(hours=1)
    bucket("in/2.csv.gz", gzip.compress(b"a,b\n2,y\n"))
    assert read(path="s3://landing/in/*.gz")["a"] == [1, 2]

    db.execute(f"COPY (SELECT 7 AS a) TO '{tmp_path}/a.parquet'")
    bucket("a.parquet", (tmp_path / "a.parquet").read_bytes())
    assert read(path="s3://landing/a.parquet").rows == [(7,)]
    assert "s3://landing/b.csv: it does not exist" in refusal(path="s3://landing/b.csv")
    assert "Cannot read s3://misspelt/*.csv" in refusal(path="s3://misspelt/*.csv")


def test_http_keeps_secrets_out_of_sight(read, refusal, tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV)
    os.utime(tmp_path / "a.csv", (0, 86400))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}/a.csv?sig=hunter3"
        try:
            assert read(path=url).rows == [(1, "x")]
            [file] = find_files(Source(path=url), tmp_path)
            message = refusal(path=url.replace("a.csv", "b.csv"))
        finally:
            server.shutdown()
    assert file.modified == datetime(1970, 1, 2, tzinfo=UTC)
    assert "404" in message
    assert "hunter" not in message + file.url + repr(file)


UNFINISHED = ("_temporary/0/a.csv", ".spark-staging-1/d/a.csv", "_delta_log/a.csv", "d/b.csv._COPYING_")


def test_unfinished_files_are_left_out(bucket, tmp_path):
    for name in (*UNFINISHED, "_old/kept.csv", "d/_kept.csv"):
        (tmp_path / ".in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / ".in" / name).write_bytes(CSV)
        bucket(f".in/{name}", CSV)
    for root in (".in", "s3://landing/.in"):
        assert names(f"{root}/**/*", tmp_path) == ["kept.csv", "_kept.csv"]
        assert names(f"{root}/_temporary/**/*.csv", tmp_path) == ["a.csv"]
    before = find_files(Source(path="s3://landing/.in/d/_kept.csv"), tmp_path)[0].stamp
    bucket(".in/d/_kept.csv", CSV.upper())
    assert find_files(Source(path="s3://landing/.in/d/_kept.csv"), tmp_path)[0].stamp not in (before, None)


def test_only_silence_ends_a_download(refusal, monkeypatch):
    class Stalling(SimpleHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", "99")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(CSV)
            released.wait()

    assert files._http_options()["client_kwargs"]["timeout"].total is None
    monkeypatch.setattr(files, "SILENCE_SECONDS", 0.5)
    released = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Stalling) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert "a.csv: the server stopped answering" in refusal(path=f"http://127.0.0.1:{server.server_port}/a.csv")
        finally:
            released.set()
            server.shutdown()


@pytest.mark.parametrize("pattern", ["in/**/*.csv", "in/**/**/*.csv"])
def test_a_file_that_a_glob_reaches_twice_is_read_once(read, tmp_path, pattern):
    (tmp_path / "in/2024").mkdir(parents=True)
    (tmp_path / "in/2024/a.csv").write_bytes(CSV)
    (tmp_path / "in/latest.csv").symlink_to("2024/a.csv")
    (tmp_path / "in/current").symlink_to("2024")
    assert read(path=pattern).rows == [(1, "x")]
    assert names(pattern, tmp_path) == ["a.csv"]


def test_links_to_a_file_outside_the_glob_are_all_read(read, tmp_path):
    (tmp_path / "cached").write_bytes(CSV)
    for name in ("monday.csv", "tuesday.csv"):
        (tmp_path / name).symlink_to("cached")
    assert read(path="*.csv").rows == [(1, "x"), (1, "x")]


@pytest.mark.parametrize("ending", [".part", ".partial", ".filepart", ".tmp", "~"])
def test_an_upload_in_progress_is_read_only_if_the_glob_has_its_ending(tmp_path, ending):
    for name in ("a.csv", f"b.csv{ending}", "c.1.part"):
        (tmp_path / name).write_bytes(CSV)
    assert names("*", tmp_path) == ["a.csv", "c.1.part"]
    assert names(f"*.csv{ending}", tmp_path) == [f"b.csv{ending}"]


def test_unfinished_members_of_a_zip_are_left_out(read):
    content = zipped(dict.fromkeys((*UNFINISHED, "d/a.csv"), CSV))
    assert read(content, path="a.zip", member="*").rows == [(1, "x")]
    assert read(content, path="a.zip", member="_temporary/*").rows == [(1, "x")]
