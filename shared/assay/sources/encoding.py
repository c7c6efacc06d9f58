"""Telling a text file's encoding, and reading its lines in it.

No library tells the encoding here, since a wrong answer alters values. Limited to these encodings, charset_normalizer
and chardet each misread 1 to 3% of small files in Windows-1252 or Shift_JIS, and half of those in damaged UTF-8.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from assay.errors import SourceError
from assay.sources.context import ReadContext
from assay.sources.files import CHUNK
from assay.sources.unpack import PlainFile

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LEGACY = {"cp1252": "Windows-1252", "cp932": "Shift_JIS"}
_UNDECODED = re.compile("[\udc80-\udcff]")
_FOREIGN_RUN = re.compile(r"([A-Za-z]?)([^\x00-\x7f]+)(?=([A-Za-z]?))")
_ODD_IN_WESTERN_TEXT = re.compile(
    r"[À-ÿ]{4}|[^\x00-\x7f]{6}"  # another alphabet
    r"|[A-Za-z][¡-©«¬¯-±³¶¸-¿][a-z]|[a-z][ŠŽŸŒˆ‡‰ƒ]"  # a symbol or a capital where a small letter belongs
    r"|[¡-¿]{2}[¡-ß]|[¡-ß][¡-¿]{2}|[¡-¿][À-ß][¡-¿]"  # half-width katakana
    r"|[\udc80-\udcff]"
)


def detect_encoding(context: ReadContext, file: PlainFile, *, whole: bool) -> str:
    """Without `whole`, a file that opens in UTF-8 is taken for it, and the caller must notice if it is not."""
    found = _encoding(file.path, file.label, context.source.encoding, whole)
    if found in _LEGACY and not context.source.encoding:
        context.skip(f"Text that is not UTF-8 was read as {_LEGACY[found]}; source.encoding says if it is another.")
    return found


def _encoding(path: Path, label: str, declared: str | None, whole: bool) -> str:
    with path.open("rb") as stream:
        head = stream.read(CHUNK)
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if declared:
        name = codecs.lookup(declared).name
        if name != "utf-16":  # without a mark, the byte order is still to be found
            return {"shift_jis": "cp932", "utf-8-sig": "utf-8"}.get(name, name)
    even, odd = head[:4096:2].count(0), head[1:4096:2].count(0)
    if declared or abs(even - odd) > len(head[:4096]) / 10:
        return "utf-16-be" if even > odd else "utf-16-le"
    if _is_utf8(path, whole):
        return "utf-8"
    with path.open("rb") as stream:
        sample = b"".join(islice((line for line in stream if not line.isascii()), 2000))[:CHUNK]
    return _legacy_encoding(sample, label)


def _is_utf8(path: Path, whole: bool) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with path.open("rb") as stream:
        try:
            while chunk := stream.read(CHUNK):
                decoder.decode(chunk)
                if not whole:
                    return True
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
    return True


def _legacy_encoding(sample: bytes, label: str) -> str:
    """Shift_JIS or Windows-1252, each only where the text that it gives is plausible."""
    as_utf8 = sample.decode("utf-8", "surrogateescape")
    damage = len(_UNDECODED.findall(as_utf8)) / len(re.findall(r"[^\x00-\x7f]", as_utf8) or " ")
    if damage <= 0.5:
        return "utf-8"  # with damage, whose line the reader will name
    if _is_japanese(sample.decode("cp932", "replace")):
        return "cp932"
    if b"\0" in sample:
        raise SourceError(f"{label} is not text, nor a format that Assay reads.")
    if not _ODD_IN_WESTERN_TEXT.search(sample.decode("cp1252", "surrogateescape")):
        return "cp1252" if damage > 0.9 else "utf-8"  # it would take the sound characters of UTF-8 too
    from charset_normalizer import from_bytes

    likely = from_bytes(sample).best()
    hint = f" (it may be {likely.encoding})" if likely else ""
    raise SourceError(f"{label} is not in UTF-8, and its encoding is not certain{hint}; set source.encoding.")


def _is_japanese(text: str) -> bool:
    """Western accents also decode as Shift_JIS, but to rare or lone characters in the middle of Latin words."""
    common = total = 0
    for before, run, after in _FOREIGN_RUN.findall(text):
        total += len(run)
        if len(run) > 1 or not (before or after):
            common += sum(b"\x81\x40" <= letter.encode("cp932", "replace") <= b"\x98\x72" for letter in run)
    return common > 0.6 * total and text.count("\ufffd") <= 0.01 * total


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
