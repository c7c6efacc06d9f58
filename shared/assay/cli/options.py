"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

WorkspaceOption = Annotated[Path, typer.Option("--workspace", "-w", help="The workspace's folder.")]
WorkspaceArgument = Annotated[Path, typer.Argument(help="The workspace's folder.")]
