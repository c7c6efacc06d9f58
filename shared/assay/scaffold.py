"""Writes a new workspace: three locations, and a table for each data file."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from assay.errors import AssayError
from assay.gates.layout import LONGEST_NAME
from assay.settings import WORKSPACE_FILE
from assay.suggest import Suggestion, suggest_for_files

TEAMS = ("ingestion", "quality", "freshness")

_DEFINITIONS = '''"""The {team} location. Each file in tables/ is one table."""

from pathlib import Path

from assay.dagster import {team}_definitions

defs = {team}_definitions(Path(__file__).parent / "tables")
'''
_PROJECT = """[project]
name = "{team}"
version = "0"
# What this location needs besides Assay. Its image installs these.
dependencies = []
"""
_LOCATION = """  - python_file:
      relative_path: locations/{team}/definitions.py
      location_name: {team}
"""
_FRESHNESS = """schedule: "*/15 * * * *"
rules:
  - freshness: {modified: table}  # when a load was last published
    max_age: 26h
"""


def _quoted(value: object) -> str:
    """JSON is YAML, and leaves no doubt that text is text."""
    return json.dumps(value, ensure_ascii=False)


def table_name(file: Path) -> str:
    stem = Path(re.sub(r"\.(gz|zip)$", "", file.name, flags=re.IGNORECASE)).stem
    name = re.sub(r"\W+", "_", stem).strip("_") or "table"
    return name.encode()[:LONGEST_NAME].decode(errors="ignore")


def _named(files: Sequence[Path]) -> dict[str, Path]:
    tables: dict[str, Path] = {}
    for file in files:
        if not file.is_file():
            raise AssayError(f"{file} is not a file.")
        name = table_name(file)
        if other := next((path for table, path in tables.items() if table.casefold() == name.casefold()), None):
            raise AssayError(f"{other} and {file} would both be the table '{name}'; rename one.")
        tables[name] = file.resolve()
    return tables


def _rule_files(table: str, path: str, suggestion: Suggestion) -> dict[str, str]:
    plain = re.fullmatch(r"(?!null$|true$|false$)[a-z_][a-z0-9_]*", table)
    start = f"table: {table if plain else _quoted(table)}\n"
    options = "".join(
        f"  {key}: {_quoted(value)}\n" for key, value in {"path": path, **suggestion.source_options}.items()
    )
    options += "" if suggestion.rows else "allow_empty: true  # the file has no rows yet\n"
    return {
        "ingestion": f'{start}schedule: "0 6 * * *"\nsource:\n{options}{suggestion.rules_yaml("ingestion")}',
        "quality": start + suggestion.rules_yaml("quality"),
        "freshness": start + _FRESHNESS,
    }


def create(folder: Path, files: Sequence[Path], *, copy: bool) -> dict[str, Path]:
    """Returns where each table is read from. Nothing is written unless all of it can be, and nothing is overwritten."""
    root, tables = folder.resolve(), _named(files)
    if root.exists() and not root.is_dir():
        raise AssayError(f"{folder} is a file, not a folder.")
    if taken := [name for name in (WORKSPACE_FILE, "locations") if (root / name).exists()]:
        raise AssayError(
            f"{folder} already has {taken[0]}. To add a table, add its rule files; `assay suggest` drafts them."
        )
    suggestions = suggest_for_files(tables) if tables else {}
    sources = {name: root / "locations/ingestion/data" / file.name if copy else file for name, file in tables.items()}
    texts = {WORKSPACE_FILE: "load_from:\n" + "".join(_LOCATION.format(team=team) for team in TEAMS)}
    for team in TEAMS:
        texts[f"locations/{team}/definitions.py"] = _DEFINITIONS.format(team=team)
        texts[f"locations/{team}/pyproject.toml"] = _PROJECT.format(team=team)
        (root / "locations" / team / "tables").mkdir(parents=True)
    for name, source in sources.items():
        path = (
            os.path.relpath(source, root / "locations/ingestion/tables") if source.is_relative_to(root) else str(source)
        )
        texts |= {
            f"locations/{team}/tables/{name}.yaml": text
            for team, text in _rule_files(name, path, suggestions[name]).items()
        }
        if copy:
            source.parent.mkdir(exist_ok=True)
            shutil.copy(tables[name], source)
    if not (root / ".gitignore").exists():
        texts[".gitignore"] = ".assay/\n__pycache__/\n"
    for relative, text in texts.items():
        (root / relative).write_text(text, encoding="utf-8")
    return sources
