"""Telling of files in one read that may hold the same rows."""

import hashlib
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from assay.errors import counted
from assay.sources.context import ReadContext
from assay.sources.files import SourceFile
from assay.sources.folders import named_folders
from assay.sources.unpack import PlainFile

_PACKED = re.compile(r"(?i)\.(?:gz|bz2|xz|zip)$")
_HEAD = 1 << 16


def note_copies(context: ReadContext, files: Sequence[SourceFile], plain: Sequence[PlainFile]) -> None:
    """Files of the same content may be meant, as on two days with the same figures, so they get no warning."""
    if twins := _repeats((_PACKED.sub("", file.url), file.url) for file in files):
        context.note(
            f"{_listed(twins)} differ in name only by compression, so their rows may be the same. "
            "Remove one, or narrow source.path."
        )
    elif same := _same_content(plain):
        context.skip(f"{_listed(same)} have the same content, and both were read.")


def _repeats(labels: Iterable[tuple[Hashable, str]]) -> list[tuple[str, str]]:
    """Each label whose key came before, after the first label with that key."""
    first: dict[Hashable, str] = {}
    return [(first[key], label) for key, label in labels if first.setdefault(key, label) != label]


def _listed(pairs: Sequence[tuple[str, str]]) -> str:
    more = f" (and {counted(len(pairs) - 1, 'more pair')})" if pairs[1:] else ""
    return " and ".join(pairs[0]) + more


def _same_content(files: Sequence[PlainFile]) -> list[tuple[str, str]]:
    """Only files that are alike in size and beginning are read to the end. Under another day=…, the rows differ."""
    for trait in (_size, _beginning):
        traits = [trait(file.path) for file in files]
        counts = Counter(traits)
        files = [file for file, own in zip(files, traits, strict=True) if counts[own] > 1]
    return _repeats(((_digest(file.path), *named_folders(file).items()), file.label) for file in files)


def _size(path: Path) -> int:
    return path.stat().st_size


def _beginning(path: Path) -> int:
    with path.open("rb") as stream:
        return hash(stream.read(_HEAD))


def _digest(path: Path) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
