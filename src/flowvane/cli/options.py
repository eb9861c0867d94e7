"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Flow files, recognised by their content.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file from 'flowvane train'.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column that holds each flow's class.")]
Normal = Annotated[str | None, Option(metavar="VALUE", help="The benign class, if it is not 'normal' or 'benign'.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
