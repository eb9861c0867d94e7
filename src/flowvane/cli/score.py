"""flowvane score"""

from typing import Annotated

from typer import Option

import flowvane
from flowvane.cli.options import AnySensor, Files, Label, ModelPath, Since, Table, Timezone, Until
from flowvane.cli.terminal import say
from flowvane.wording import counted


def score(
    model: ModelPath,
    files: Files,
    output: Table,
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    label: Label = None,
    timezone: Timezone = "UTC",
    since: Since = None,
    until: Until = None,
    any_sensor: AnySensor = False,
) -> None:
    """Score flows: one row per flow, in input order."""
    from flowvane.detector.listing import ScoreListing
    from flowvane.formats.writing import check_output, write_table

    check_output(output, [model, *files])
    detector = flowvane.load(model)
    listing = ScoreListing(
        detector, detector.reader(files, label, any_sensor, timezone=timezone, since=since, until=until), probabilities
    )
    rows = write_table(listing, output)
    say(f"Wrote {counted(rows, 'flow')} to {output}, with {counted(listing.alerts, 'alert')}.")
