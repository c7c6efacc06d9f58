"""Finding the files that a source's `path` means: on disk, in an installed package, or behind a URL."""

import glob
import hashlib
import importlib.util
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import IO, Any

from assay.errors import AssayError, SourceError, did_you_mean, scrub
from assay.sources.spec import Source

CHUNK = 1 << 20
_WILDCARD = re.compile(r"[*?\[]")
_URL = re.compile(r"[A-Za-z][\w+.:-]*://")


class NoFiles(SourceError):
    """A glob whose folder exists and holds no match."""


@dataclass(frozen=True)
class SourceFile:
    url: str  # safe to show
    local: Path | None
    _open: Callable[[], IO[bytes]] = field(repr=False, compare=False)
    _modified: datetime | None
    _given: str = field(default="", repr=False)  # as the rule file spells it, with any password

    @property
    def modified(self) -> datetime:
        if self._modified is None:
            raise SourceError(f"{self.url} does not say when it was last modified.")
        return self._modified

    def chunks(self) -> Iterator[bytes]:
        with _reaching(self.url, self._given), self._open() as stream:
            yield from iter(partial(stream.read, CHUNK), b"")

    def digest(self) -> str:
        """The SHA-256 of the content."""
        content = hashlib.sha256()
        for chunk in self.chunks():
            content.update(chunk)
        return content.hexdigest()


def find_files(source: Source, base: Path) -> list[SourceFile]:
    """The files of a source, sorted by name. `base` is the rule file's folder."""
    path = source.path
    if path is None:
        raise SourceError("The source names no file: give it a path, or pass one with --data NAME=PATH.")
    with _reaching(_shown(path), path):
        if path.startswith("package://"):
            package, _, inside = path.removeprefix("package://").partition("/")
            return _local_files(_package_folder(package), inside)
        if _URL.match(path) and not path.startswith("file://"):
            return _remote_files(path)
        return _local_files(base, path.removeprefix("file://"))


def _shown(url: str) -> str:
    """A web address's query is left out, since that is where signed links keep their secret."""
    return scrub(url.partition("?")[0] if url.startswith("http") else url)


@contextmanager
def _reaching(shown: str, given: str) -> Iterator[None]:
    try:
        yield
    except AssayError:
        raise
    except Exception as error:  # each file system raises its own kinds
        cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
        reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        if type(cause) is FileNotFoundError:
            reason = "it does not exist"
        reason = re.sub(r"(https?://[^\s?]+)\?[^\s'\"]+", r"\1", reason)
        raise SourceError(f"Cannot read {shown}: {scrub(reason, given).rstrip('.')}.") from None


def _package_folder(package: str) -> Path:
    found = importlib.util.find_spec(package) if package.isidentifier() else None
    if found is None or not found.submodule_search_locations:
        raise SourceError(f"Cannot read package://{package}: no Python package '{package}' is installed.")
    return Path(next(iter(found.submodule_search_locations)))


def _local_files(base: Path, written: str) -> list[SourceFile]:
    pattern = Path(written).expanduser()
    path = base / pattern
    if path.is_file():
        return [_local_file(path)]
    if path.is_dir():
        raise SourceError(f"{path.resolve()} is a folder; name a file in it, or a glob such as {pattern / '*.csv'}.")
    if path.exists():
        raise SourceError(f"{path} is a pipe or a device; save the data to a file first.")
    if not _WILDCARD.search(written):
        beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        raise SourceError(f"{path.resolve()} does not exist.{did_you_mean(path.name, beside)}")
    folder = next(parent for parent in pattern.parents if not _WILDCARD.search(str(parent)) or (base / parent).is_dir())
    root = base / folder
    if not root.is_dir():
        raise SourceError(f"No file matches {path.resolve()}: the folder {root.resolve()} does not exist.")
    next(root.iterdir(), None)  # glob takes a folder that it may not list for an empty one
    # Unlike Path.glob, this leaves out hidden files, such as uploads in progress.
    names = glob.glob(str(pattern.relative_to(folder)), root_dir=root, recursive=True)  # noqa: PTH207
    matches = [root / name for name in sorted(names) if (root / name).is_file() and _is_data(name)]
    if not matches:
        raise NoFiles(f"No file matches {path.resolve()}.")
    return [_local_file(match) for match in matches]


def _is_data(name: str) -> bool:
    """Hidden files, Excel's lock files and Spark's markers are not."""
    return not name.rpartition("/")[2].startswith((".", "~$", "_SUCCESS"))


def _local_file(path: Path) -> SourceFile:
    path = path.parent.resolve() / path.name
    return SourceFile(str(path), path, lambda: path.open("rb"), datetime.fromtimestamp(path.stat().st_mtime, UTC))


def _remote_files(url: str) -> list[SourceFile]:
    import fsspec

    try:
        system, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)  # a cached one remembers old listings
    except ImportError as error:
        advice = "install assay[s3]" if url.startswith("s3") else str(error)
        raise SourceError(f"Cannot read {_shown(url)}: its driver is missing; {advice}.") from None
    if url.startswith("http"):
        return [SourceFile(_shown(url), None, partial(system.open, path, block_size=0), _time(system.info(path)), url)]
    if not _WILDCARD.search(path) or system.isfile(path):
        found = {path: system.info(path)}
        if found[path]["type"] == "directory":
            raise SourceError(f"{_shown(url)} is a folder; name a file in it, or a glob such as *.csv.")
    else:
        matches = system.glob(path, detail=True)
        found = {name: info for name, info in matches.items() if info["type"] == "file" and _is_data(name)}
    if not found:
        folder = _WILDCARD.split(path)[0].rpartition("/")[0]
        # An object store has no empty folders: its bucket is all that must exist.
        system.ls(folder.partition("/")[0] if url.startswith(("s3", "gs", "gcs", "az", "abfs")) else folder)
        raise NoFiles(f"No file matches {_shown(url)}.")
    prefix = url.removesuffix(path) if url.endswith(path) else f"{url.partition('://')[0]}://"
    return [
        SourceFile(_shown(prefix + name), None, partial(system.open, name), _time(info), url)
        for name, info in sorted(found.items())
    ]


def _time(info: dict[str, Any]) -> datetime | None:
    """When a file last changed, under whichever key its file system uses."""
    keys = ("LastModified", "Last-Modified", "last_modified", "mtime", "updated", "created")
    stamp = next((info[key] for key in keys if info.get(key)), None)
    if isinstance(stamp, int | float):
        return datetime.fromtimestamp(stamp, UTC)
    if isinstance(stamp, str):
        stamp = datetime.fromisoformat(stamp) if stamp[0].isdigit() else parsedate_to_datetime(stamp)
    return stamp.replace(tzinfo=stamp.tzinfo or UTC) if stamp else None
