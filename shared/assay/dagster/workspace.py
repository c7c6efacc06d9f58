"""A workspace's locations, loaded into this process, and the Dagster instance that they share."""

import os
import runpy
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import dagster as dg

from assay import yamlfile
from assay.errors import AssayError
from assay.settings import WORKSPACE_FILE, Settings

_INSTANCE = """telemetry:
  enabled: false
nux:
  enabled: false
run_monitoring:
  enabled: true
retention:
  sensor:
    purge_after_days:
      skipped: 2
"""


@dataclass(frozen=True)
class Entry:
    """One location of workspace.yaml: a file or a module."""

    name: str
    file: Path | None
    module: str | None
    attribute: str | None
    folder: Path

    def load(self) -> dg.Definitions:
        sys.path.insert(0, str(self.folder))
        before = set(sys.modules)
        try:
            with quiet():
                found = runpy.run_path(str(self.file)) if self.file else vars(import_module(str(self.module)))
        except AssayError:
            raise
        except Exception as error:
            raise AssayError(f"The location {self.name} does not load: {type(error).__name__}: {error}") from None
        finally:
            sys.path.remove(str(self.folder))
            for name in set(sys.modules) - before:  # another location may have a module of the same name
                if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == self.folder:
                    del sys.modules[name]
        values = [found.get(self.attribute)] if self.attribute else found.values()
        definitions = next((value for value in values if isinstance(value, dg.Definitions)), None)
        if definitions is None:
            raise AssayError(f"The location {self.name} has no Definitions in {self.file or self.module}.")
        return definitions


@contextmanager
def quiet() -> Iterator[None]:
    """Dagster warns of each beta API that a location uses, which is nothing for a command's user to act on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        yield


def entries(root: Path) -> list[Entry]:
    document = yamlfile.read(root / WORKSPACE_FILE)
    listed = document.data.get("load_from") if isinstance(document.data, dict) else None
    if not isinstance(listed, list):
        raise document.problem(("load_from",), "expected a list of locations.")
    found = []
    for index, item in enumerate(listed):
        kind, given = next(iter(item.items())) if isinstance(item, dict) and item else (None, None)
        target = "relative_path" if kind == "python_file" else "module_name"
        options: dict[str, Any] = given if isinstance(given, dict) else {target: given}
        if kind not in ("python_file", "python_module") or not isinstance(options.get(target), str):
            raise document.problem(("load_from", index), "expected python_file or python_module.")
        file = root / options[target] if kind == "python_file" else None
        if file and not file.is_file():
            raise document.problem(("load_from", index), f"there is no file {file}.")
        folder = root / options.get("working_directory", file.parent if file else ".")
        name = options.get("location_name") or (file.parent.name if file else options[target])
        found.append(Entry(name, file, None if file else options[target], options.get("attribute"), folder))
    return found


def dagster_home(settings: Settings) -> Path:
    """DAGSTER_HOME where it is set, and else an instance in the workspace, made on first use."""
    if given := os.environ.get("DAGSTER_HOME"):
        home = Path(given).expanduser().resolve()
    else:
        home = settings.state / "dagster"
    home.mkdir(parents=True, exist_ok=True)
    if not (home / "dagster.yaml").exists():
        (home / "dagster.yaml").write_text(_INSTANCE)
    return home


def open_instance(settings: Settings) -> dg.DagsterInstance:
    os.environ["DAGSTER_HOME"] = str(dagster_home(settings))
    return dg.DagsterInstance.get()
