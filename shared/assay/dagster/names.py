"""Names as Dagster takes them."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence

import dagster as dg


def slug(name: str) -> str:
    """The name itself where it is plain ASCII; else what is left of it, and a hash to keep it apart from others."""
    if re.fullmatch(r"[A-Za-z0-9_]{1,100}", name):
        return name
    left = re.sub(r"[^A-Za-z0-9]+", "_", unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode())
    return f"{left[:60].strip('_')}_{hashlib.sha256(name.encode()).hexdigest()[:8]}".lstrip("_")


def asset_key(prefix: str, name: Sequence[str]) -> dg.AssetKey:
    """In lower case, since a table's name finds it in any."""
    return dg.AssetKey([prefix, *(slug(part.casefold()) for part in name)])


def op_name(verb: str, key: dg.AssetKey) -> str:
    return "__".join([verb, *map(slug, key.path)])


def owner(name: str) -> str:
    """Dagster knows only e-mail addresses and teams."""
    return name if re.fullmatch(r"[\w.%+-]+@[\w.-]+\.[A-Za-z]{2,7}|team:.+", name, re.ASCII) else f"team:{name}"
