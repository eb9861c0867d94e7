"""flowvane detect"""

import json
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import flowvane
from flowvane.cli.options import AnySensor, Files, ModelPath, Report, Since, Timezone, Until
from flowvane.cli.presenting import check_report, write_report
from flowvane.cli.terminal import say, show, show_table
from flowvane.errors import FlowvaneError
from flowvane.wording import counted

if TYPE_CHECKING:
    from flowvane.incidents.detect import Detection


def detect(
    model: ModelPath,
    files: Files,
    format_: Annotated[str, Option("--format", metavar="table|json", help="JSON is one incident a line.")] = "table",
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT", help="Write the incidents here.")] = None,
    report: Report = None,
    incidents_per_day: Annotated[
        float, Option(metavar="N", help="How many to expect on traffic like training's.")
    ] = 20,
    allow: Annotated[Path | None, Option(metavar="FILE", help="Networks, ports and kinds to suppress.")] = None,
    timezone: Timezone = "UTC",
    since: Since = None,
    until: Until = None,
    any_sensor: AnySensor = False,
) -> None:
    """Find incidents in flows: ranked, grouped and explained."""
    from flowvane.formats.writing import atomic
    from flowvane.report.incidents import incidents_page, left_out

    if format_ not in _WRITERS:
        raise FlowvaneError(f"--format is {format_!r}; choose from {', '.join(_WRITERS)}")
    for path in (report, output):
        check_report(path, [model, *files, *filter(None, [allow])])
    detection = flowvane.detect(
        flowvane.load(model),
        files,
        incidents_per_day=incidents_per_day,
        allow=allow,
        any_sensor=any_sensor,
        timezone=timezone,
        since=since,
        until=until,
    )
    if report:
        write_report(incidents_page(detection, model.name), report)
    with ExitStack() as stack:
        if output:
            file = stack.enter_context(stack.enter_context(atomic(output)).open("w", encoding="utf-8"))
            stack.enter_context(redirect_stdout(file))
        _WRITERS[format_](detection)
    summary = detection.summary
    say(
        " ".join(
            [f"{counted(summary['incidents'], 'incident')} in {counted(summary['flows'], 'flow')}.", *left_out(summary)]
        )
    )


def show_incidents(detection: "Detection") -> None:
    from flowvane.report.incidents import incident_table

    if not detection.incidents:
        show("No incidents.")
        return
    table = incident_table(detection.incidents)
    reasons = [incident["reasons"] for incident in detection.incidents]
    show_table(table.header[:-1], [row[:-1] for row in table.rows], table.text_columns, reasons)


def _show_json(detection: "Detection") -> None:
    for incident in detection.incidents:
        print(json.dumps(incident))


_WRITERS = {"table": show_incidents, "json": _show_json}
