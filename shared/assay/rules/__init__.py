"""The rule kinds. Each has a module here, named after its key, that defines `Kind`."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from assay.rules.base import Rule


@cache
def kinds() -> tuple[str, ...]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return tuple(sorted(name for name in names if name not in ("base", "row") and not name.startswith("_")))


def rule_class(kind: str) -> "type[Rule]":
    return import_module(f"{__name__}.{kind}").Kind
