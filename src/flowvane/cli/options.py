"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Flow files, recognised by their content.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file from 'flowvane train'.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column that holds each flow's class.")]
Normal = Annotated[str | None, Option(metavar="VALUE", help="The benign class, if it is not 'normal' or 'benign'.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Report = Annotated[Path | None, Option(metavar="OUT.html", help="Also write the result as a page.")]
Features = Annotated[str | None, Option(metavar="A,B", help="Learn from exactly these columns.")]
Drop = Annotated[str | None, Option(metavar="A,B", help="Do not learn from these columns.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
FalseAlarms = Annotated[float, Option(metavar="SHARE", help="The share of benign flows that may alert.")]
