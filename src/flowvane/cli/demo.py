"""flowvane demo"""

import os
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

import flowvane
from flowvane.cli.console import DEFAULT_LISTEN, Listen, warn_if_exposed
from flowvane.cli.options import Report
from flowvane.cli.presenting import write_report
from flowvane.cli.terminal import say, show, show_table, show_wrapped
from flowvane.cli.train import show_training
from flowvane.errors import FlowvaneError
from flowvane.schema.incidents import Incident
from flowvane.wording import counted, decimals, percent

_DAYS = 3


def demo(
    report: Report = None,
    console: Annotated[bool, Option("--console", help="Open the console on the story.")] = False,
    listen: Listen = DEFAULT_LISTEN,
) -> None:
    """Run the whole job on a simulated network."""
    if console and report:
        raise FlowvaneError("give --console or --report, not both; the console can save each incident as a page")
    if console:
        _open_console(listen)
    elif listen != DEFAULT_LISTEN:
        raise FlowvaneError("--listen needs --console")
    else:
        _run_in_terminal(report)


def _write_story(folder: Path) -> tuple[Path, Path]:
    """The ordinary days, and the day of the intrusion."""
    from flowvane.simulate import story

    week, today = folder / "last-week", folder / "today"
    for day in range(_DAYS):
        story.write_logs(story.ordinary_day(day), week / f"day-{day}")
    story.write_logs(story.ordinary_day(_DAYS) + story.intrusion_on(_DAYS), today)
    return week, today


def _open_console(listen: str) -> None:
    from flowvane.console.access import new_secret
    from flowvane.console.server import listening, serve
    from flowvane.store.database import open_store

    with listening(listen) as (listener, site), tempfile.TemporaryDirectory(prefix="flowvane-") as folder:
        say("Simulating an office of 60 computers: three ordinary days, and then an intrusion.")
        week, today = _write_story(Path(folder))
        path = Path(folder, "demo.db")
        detector = flowvane.train(week)
        for logs in (week, today):
            flowvane.detect(detector, logs, store=path)
        with open_store(path) as store:
            secret = new_secret(store)
        link = f"{site.url}/sign-in?secret={secret}"

        def announce() -> None:
            warn_if_exposed(site)
            print(f"This link signs you in: {link}\nCtrl-C ends the demo and deletes its store.", flush=True)
            _open_browser(link)

        serve(path, listener, site._replace(signs_in_by_link=True), announce)


def _open_browser(link: str) -> None:
    import webbrowser

    # Without a display, a text browser would take over the terminal.
    if sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()


def _run_in_terminal(report: Path | None) -> None:
    from flowvane.cli.incident_table import write_table
    from flowvane.inputs.protection import check_outputs
    from flowvane.report.incidents import incidents_page

    check_outputs([report])
    show("This network is simulated: an office of 60 computers behind a Zeek sensor.")
    show("Real traffic is harder.")
    with tempfile.TemporaryDirectory(prefix="flowvane-") as folder:
        week, today = _write_story(Path(folder))
        show()
        show("$ flowvane train last-week/ -o site.fvm    # three days of logs, no labels")
        detector = flowvane.train(week)
        show_training(detector)
        show()
        show("$ flowvane detect site.fvm today/          # conn.log, dns.log and ssl.log")
        result = flowvane.detect(detector, today)
    write_table(result.incidents)
    write_report(incidents_page(result, "a model of the simulated network"), report)
    _show_story(result.incidents)
    show()
    _show_classifier()


def _show_story(incidents: Sequence[Incident]) -> None:
    from flowvane.simulate.story import HARMLESS_TARGETS, STEPS

    reported = {(incident["kind"], incident["host"]) for incident in incidents}
    rows = [
        [step.time, step.host, step.what, step.kind if (step.kind, step.host) in reported else "missed"]
        for step in STEPS
    ]
    show_table(["Time", "Host", "What the simulated intruder did", "Reported as"], rows, text_columns=4)
    alarms = sum(not HARMLESS_TARGETS.isdisjoint(incident["targets"]) for incident in incidents)
    show()
    show(f"Hourly update checks and the nightly backup raised {counted(alarms, 'incident') if alarms else 'nothing'}.")


def _show_classifier() -> None:
    from flowvane.simulate.network import simulate

    figures = flowvane.evaluate(flowvane.train(simulate(day=0)), simulate(day=_DAYS))
    show_wrapped(
        f"Given a day with labels, 'train' also learns a classifier, and 'evaluate' measures it: accuracy "
        f"{percent(figures['accuracy'])}, macro-F1 {decimals(figures['macro_f1'])}, false alarms "
        f"{percent(figures['false_alarm_rate'])}."
    )
