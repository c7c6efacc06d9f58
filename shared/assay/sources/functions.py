"""Finding the Python function that a rule file names."""

import hashlib
import importlib
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from assay.errors import SourceError, did_you_mean, scrub


def import_function(reference: str, base: Path) -> Callable[..., Any]:
    """The function `module:function`, whose module lies in `base`, in its parent, or on sys.path."""
    module_name, _, name = reference.partition(":")
    if not module_name or not name:
        raise SourceError(f"'{reference}' is not of the form module:function.")
    base = base.resolve()
    try:
        module = _import(module_name, base)
    except (Exception, SystemExit) as error:
        missing = (error.name or "") if isinstance(error, ModuleNotFoundError) else ""
        if missing and f"{module_name}.".startswith(missing.removeprefix("_assay_").split("_.", 1)[-1] + "."):
            raise SourceError(
                f"Cannot import {reference}: there is no module '{module_name}' in {base}, "
                "in the folder above it, or among the installed packages."
            ) from None
        raise SourceError(f"Cannot import {reference}: {describe_failure(error)}") from None
    function = getattr(module, name, None)
    if not callable(function):
        hint = did_you_mean(name, [other for other, value in vars(module).items() if callable(value)])
        raise SourceError(f"Cannot import {reference}: {module_name} has no function '{name}'.{hint}")
    return function


def describe_failure(error: BaseException, *, with_message: bool = True) -> str:
    """What a user's code raised, and its innermost line outside any library."""
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (str(Path(__file__).parent), str(Path(traceback.__file__).parent), "<")
    own = [f for f in frames if not f.filename.startswith(libraries) and "site-packages" not in f.filename]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    message = f": {error}" if with_message else ", whose message may hold sensitive values"
    return scrub(f"{type(error).__name__}{message}{place}")


def _import(name: str, base: Path) -> ModuleType:
    top = name.partition(".")[0]
    importlib.invalidate_caches()
    for folder in (base, base.parent):
        if PathFinder.find_spec(name.rpartition(".")[2], [str(folder.joinpath(*name.split(".")[:-1]))]) is None:
            continue
        if (folder / top).is_dir() and "." not in name and not _has_code(folder, top):
            continue  # a folder of data that happens to share the module's name
        return _import_from(folder, name)
    return importlib.import_module(name)


def _has_code(folder: Path, name: str) -> bool:
    return (folder / f"{name}.py").exists() or (folder / name / "__init__.py").exists()


def _import_from(folder: Path, name: str) -> ModuleType:
    """Imports under a package private to the folder, so that modules of one name in two folders stay apart."""
    package = f"_assay_{hashlib.sha256(bytes(folder)).hexdigest()[:12]}_"
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = module_from_spec(spec)
    if str(folder) in sys.path:
        return importlib.import_module(f"{package}.{name}")
    before = set(sys.modules)
    sys.path.append(str(folder))  # for the module's own `import neighbour`
    try:
        return importlib.import_module(f"{package}.{name}")
    finally:
        for added in set(sys.modules) - before:
            file = getattr(sys.modules[added], "__file__", None)
            if file and Path(file).is_relative_to(folder) and not added.startswith(package):
                top = Path(file).relative_to(folder).parts[0].removesuffix(".py")
                if top == added.partition(".")[0]:
                    del sys.modules[added]
        sys.path.remove(str(folder))
