"""Loads a quality location from a folder of rule files, as far as Dagster's own validation."""

import sys
from pathlib import Path

import dagster as dg

from assay.dagster import quality_definitions
from benchmarks.runners import report, stopwatch


def main(folder: Path) -> None:
    with stopwatch() as times:
        definitions = quality_definitions(folder)
        dg.Definitions.validate_loadable(definitions)
    assert len(definitions.resolve_all_asset_keys()) >= len(list(folder.iterdir()))
    report({}, **times)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
