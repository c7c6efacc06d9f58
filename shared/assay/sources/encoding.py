"""Asking charset_normalizer for a text file's encoding, and reading the file's lines in it."""

import codecs
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from charset_normalizer import CharsetMatches, from_bytes
from charset_normalizer.utils import identify_sig_or_bom

from assay.errors import SourceError
from assay.sources.context import ReadContext
from assay.sources.files import CHUNK
from assay.sources.unpack import PlainFile

_LEGACY = {"cp1252": "Windows-1252", "cp932": "Shift_JIS"}
_UNDECODED = re.compile("[\udc80-\udcff]")
_WORD = re.compile(rb"[A-Za-z]?(?:[\x80-\xff][@-~]?)+[A-Za-z]{0,2}")  # [@-~] may be a character's second byte

# These are tuned together, to the library's measures.
_FILLER = b" ab    "  # or a word such as "€" or "à" would be all symbols or accents, which counts as chaos
_MOST_CHAOS = 0.55
_RARE_KANJI = 0.2  # the chaos of text that has no common ones, as when "São" is read as Shift_JIS
_TWO_BYTES = 0.11  # the multi_byte_usage of one such character to a word


def detect_encoding(context: ReadContext, file: PlainFile, *, whole: bool) -> str:
    """Without `whole`, a file that opens in UTF-8 is taken for it, and the caller must notice if it is not."""
    found = _encoding(file.path, context.source.encoding, whole)
    if found is None:
        raise SourceError(
            f"{file.label} is not text, or its encoding is not certain; "
            "set source.encoding, such as windows-1252, shift_jis or utf-16-le."
        )
    if found in _LEGACY and not context.source.encoding:
        context.skip(f"Text that is not UTF-8 was read as {_LEGACY[found]}; source.encoding says if it is another.")
    return codecs.lookup(found).name


def _encoding(path: Path, declared: str | None, whole: bool) -> str | None:
    with path.open("rb") as stream:
        head = stream.read(512)
    marked, _ = identify_sig_or_bom(head)
    name = codecs.lookup(marked or declared or "utf-8").name
    if marked or (declared and name != "utf-16"):  # "utf-16" leaves the byte order open
        return {"shift_jis": "cp932", "utf-8-sig": "utf-8"}.get(name, name)
    if declared or b"\0" in head[:64]:
        sample, damage = _ascii_pairs(head), _damage(head)
        encodings = ["utf_16_le", "utf_16_be"] if declared else ["utf_16_le", "utf_16_be", "utf_8"]
    else:
        sample, encodings = _sample_of_words(path, whole), list(_LEGACY)
        if (damage := _damage(sample)) <= 0.5:
            return "utf-8"  # the reader will name any damaged line
    matches = from_bytes(sample, cp_isolation=encodings, threshold=2, preemptive_behaviour=False, enable_fallback=False)
    found = _settled(matches)
    if found in (None, "cp1252") and not declared and damage <= 0.9:
        return "utf-8"  # Windows-1252 would take nearly any bytes
    return found


def _ascii_pairs(head: bytes) -> bytes:
    """These decode as UTF-8 and UTF-16 alike, wherever the head was cut. One ESC would fix the chaos at 1."""
    return b"".join(pair for pair in re.findall(b"(?s)..", head) if pair.isascii() and b"\x1b" not in pair)


def _sample_of_words(path: Path, whole: bool) -> bytes:
    """A few words are repeated, since the library does not judge so little."""
    words = dict.fromkeys(islice(_words(path, whole), 2000))
    return b"".join(word + _FILLER for word in words) * (16 // (len(words) or 1) + 1)


def _words(path: Path, whole: bool) -> Iterator[bytes]:
    """What is not ASCII, with the letters around it. The rest of a file says nothing of its encoding."""
    with path.open(encoding="latin-1", newline="") as stream:  # as text, so that a line may end in CR
        while chunk := stream.read(CHUNK) + stream.readline():
            lines = [] if chunk.isascii() else chunk.encode("latin-1").splitlines()
            yield from (word[0] for line in lines if not line.isascii() for word in _WORD.finditer(line))
            if not whole:
                return


def _damage(content: bytes) -> float:
    """Of what is not ASCII, the share that is not UTF-8 either."""
    text = content.decode(errors="surrogateescape")
    return len(_UNDECODED.findall(text)) / (len(text) - len(text.encode("ascii", "ignore")) or 1)


def _settled(matches: CharsetMatches) -> str | None:
    """None where the matches leave it open."""
    found = {match.encoding: match for match in matches if match.chaos < _MOST_CHAOS or match.encoding == "utf_8"}
    japanese = found.pop("cp932", None)
    if japanese and japanese.multi_byte_usage > _TWO_BYTES and (chaos := round(japanese.chaos, 3)) <= _RARE_KANJI:
        return "cp932" if chaos < _RARE_KANJI or len(matches) == 1 else None
    return "utf_8" if "utf_8" in found else next(iter(found), None)


def read_lines(path: Path, label: str, encoding: str) -> Iterator[str]:
    """Each line with its own line end, whichever that is."""
    with path.open(encoding=encoding, errors="surrogateescape", newline="") as stream:
        number = 0
        try:
            for number, line in enumerate(stream, 1):
                if not line.isascii():
                    if _UNDECODED.search(line):
                        raise SourceError(
                            f"{label}, line {number}: these bytes are not {encoding}. "
                            "Mend the line, or set source.encoding if the whole file is in another encoding."
                        )
                    line = line.removeprefix("\ufeff") if number == 1 else line
                if line != "\x1a":  # the end-of-file mark of old Windows programs
                    yield line
        except UnicodeError:
            raise SourceError(
                f"{label} is cut short or not {encoding} after line {number}; set source.encoding."
            ) from None
