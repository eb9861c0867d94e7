"""flowvane score"""

from pathlib import Path
from typing import Annotated

from typer import Option

import flowvane
from flowvane.cli.options import Files, Label, ModelPath
from flowvane.cli.terminal import say
from flowvane.wording import counted


def score(
    model: ModelPath,
    files: Files,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="A .parquet or .csv file to write.")],
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    label: Label = None,
) -> None:
    """Score flows: one row per flow, in input order."""
    from flowvane.detector.listing import ScoreListing
    from flowvane.formats.reading import Reader
    from flowvane.formats.writing import check_output, write_table

    check_output(output, [model, *files])
    detector = flowvane.load(model)
    listing = ScoreListing(detector, Reader(files, detector.read_options(label)), probabilities)
    rows = write_table(listing, output)
    say(f"Wrote {counted(rows, 'flow')} to {output}, with {counted(listing.alerts, 'alert')}.")
