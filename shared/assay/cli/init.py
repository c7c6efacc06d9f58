"""`assay init`: a new workspace."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", help="A table is made for each.")] = None,
    copy: Annotated[
        bool, typer.Option("--copy", help="Copy the files in, rather than read them where they are.")
    ] = False,
) -> None:
    """Make a workspace that runs at once, with rules suggested from each file."""
    from assay import scaffold

    sources = scaffold.create(folder, files or [], copy=copy)
    print(f"Made the workspace {folder}. Its rule files are in {folder / 'locations' / '*' / 'tables'}.")
    for table, source in sources.items():
        print(f"  {table} is read from {source}")
    print(f"Next: assay run {shlex.quote(str(folder))}")
