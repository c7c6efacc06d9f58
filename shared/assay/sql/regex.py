"""RE2 patterns: checking them, and rewriting them for engines whose own syntax means something else.

The rewrite keeps a pattern's structure and replaces each atom by the code points that RE2 itself says it matches,
so classes, case folding and Unicode properties need no tables here.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import re2

from assay.errors import RuleError

_TOKEN = re.compile(
    r"""(?P<quoted>\\Q.*?(?:\\E|\Z))
      | (?P<flags>\(\?[imsU]*(?:-[imsU]+)?[:)])
      | (?P<open>\((?:\?P?<\w+>)?)
      | (?P<close>\))
      | (?P<repeat>(?:[*+?]|\{(?:0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*)?)?\})\??)
      | (?P<anchor>[\^$]|\\[AzbB])
      | (?P<bar>\|)
      | (?P<atom>\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]
               | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]{1,3} | \\. | .)""",
    re.VERBOSE | re.DOTALL,
)
_WORD = "[0-9A-Za-z_]"


@dataclass(frozen=True)
class Flavour:
    """How another engine spells what differs."""

    point: Callable[[int], str]
    end: str
    max_repeat: int
    first: int = 1  # the lowest code point that its text can hold


def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)


def check_pattern(pattern: str) -> str:
    """Raises ValueError, as validators must."""
    try:
        _compiled(pattern)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"not an RE2 pattern ({cause}). RE2 has no look-around and no back-references.") from None
    if any(token[0] == r"\C" for token in _TOKEN.finditer(pattern)):
        raise ValueError(r"\C matches a byte, not a character, and is not supported.")
    return pattern


def finds_one_way(pattern: str) -> bool:
    """Whether the first match is also the longest, and never empty: a plain sequence with one greedy repeat at most."""
    tokens = [(token.lastgroup, token[0]) for token in _TOKEN.finditer(pattern)]
    loose = [text for kind, text in tokens if kind == "repeat" and not re.fullmatch(r"\{\d+\}", text)]
    if any(kind in ("bar", "close") for kind, _ in tokens) or len(loose) > 1:
        return False
    lazy = any(len(text) > 1 and text.endswith("?") for text in loose)
    return not lazy and not _compiled("".join(text for kind, text in tokens if kind != "anchor")).fullmatch("")


@cache
def _alphabet(last: int) -> bytes:
    return "".join(map(chr, [*range(min(last + 1, 0xD800)), *range(0xE000, last + 1)])).encode()


@lru_cache(maxsize=1024)
def _ranges(atom: str, flags: str) -> tuple[tuple[int, int], ...]:
    if len(atom) == 1 and atom != "." and "i" not in flags:
        return ((ord(atom), ord(atom)),)
    # Without case folding or properties, an ASCII atom treats all code points past ASCII alike.
    plain = atom.isascii() and "i" not in flags and not re.search(r"\\[pPx0-7]", atom)
    last = 0x80 if plain else 0x10FFFF
    runs = (run.group().decode() for run in _compiled(f"(?{flags}:{atom})+").finditer(_alphabet(last)))
    return tuple((ord(run[0]), 0x10FFFF if ord(run[-1]) == last else ord(run[-1])) for run in runs)


def _atom(atom: str, flags: set[str], flavour: Flavour) -> str:
    def point(code: int) -> str:
        return chr(code) if code < 128 and chr(code).isalnum() else flavour.point(code)

    found = _ranges(atom, "".join(sorted(flags & {"i", "s"})))
    ranges = [(max(low, flavour.first), high) for low, high in found if high >= flavour.first]
    if not ranges:
        return "(?:(?!a)a)"
    if len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
        return point(ranges[0][0])
    return "[" + "".join(point(low) if low == high else f"{point(low)}-{point(high)}" for low, high in ranges) + "]"


def _anchor(anchor: str, flags: set[str], flavour: Flavour) -> str:
    if anchor in "^$" and "m" in flags:
        return r"(?:(?<![^\n]))" if anchor == "^" else r"(?:(?![^\n]))"
    if anchor == r"\b":
        return f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))"
    if anchor == r"\B":
        return f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))"
    return r"(?:\A)" if anchor in ("^", r"\A") else f"(?:{flavour.end})"


def _repeated(piece: str, repeat: str, flavour: Flavour) -> str:
    """Whether a repeat is lazy makes no difference to whether a value matches."""
    if not repeat.startswith("{"):
        return f"(?:{piece}{repeat[0]})"
    first, comma, second = repeat.strip("{}?").partition(",")
    low, step = int(first), flavour.max_repeat
    parts = [f"{piece}{{{min(step, low - done)}}}" for done in range(0, low, step)]
    if second:
        parts += [f"{piece}{{0,{min(step, int(second) - done)}}}" for done in range(low, int(second), step)]
    elif comma:
        parts.append(f"{piece}*")
    return f"(?:{''.join(parts)})"


@lru_cache(maxsize=256)
def translate(pattern: str, flavour: Flavour, *, whole: bool) -> str:
    """A pattern in `flavour` that finds a match in just the values where RE2 does."""
    try:
        check_pattern(pattern)
    except ValueError as error:
        raise RuleError(f"'{pattern}' is {error}") from None
    pieces: list[str] = []
    flags: set[str] = set()
    outer: list[tuple[list[str], set[str]]] = []
    for token in _TOKEN.finditer(pattern):
        kind, text = token.lastgroup, token[0]
        if kind == "open" or (kind == "flags" and text.endswith(":")):
            outer.append((pieces, flags))
            pieces = []
        if kind == "flags":
            on, _, off = text[2:-1].partition("-")
            flags = (flags | set(on)) - set(off)
        elif kind == "close":
            group = f"(?:{''.join(pieces)})"
            pieces, flags = outer.pop()
            pieces.append(group)
        elif kind == "quoted":
            pieces += [_atom(re2.escape(letter), flags, flavour) for letter in text[2:].removesuffix(r"\E")]
        elif kind == "repeat":
            pieces.append(_repeated(pieces.pop(), text, flavour))
        elif kind == "anchor":
            pieces.append(_anchor(text, flags, flavour))
        elif kind != "open":
            pieces.append(text if kind == "bar" else _atom(text, flags, flavour))
    return rf"\A(?:{''.join(pieces)}){flavour.end}" if whole else f"(?:{''.join(pieces)})"
