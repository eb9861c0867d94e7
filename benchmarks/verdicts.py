"""`detect` and `hunt` on a simulated month, day by day, without verdicts and with a simulated analyst's.

After each day the analyst judges every incident that was shown, and is always right. An attack is missed if none of its
incidents is medium or above. Logs are kept in the folder that FLOWVANE_OFFICE names, if it is set. Empty it after a
change to the simulation.
"""

import argparse
import logging
import tempfile
from collections import Counter
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import polars as pl
from intrusions import COMMANDS, Trials, accused, described
from month import WEEKS, Month, attacks_on
from printing import print_header, print_row

from flowvane.schema.incidents import Incident
from flowvane.simulate.events import DOMAIN_CONTROLLER, flows_of
from flowvane.store.database import open_store
from flowvane.store.verdicts import judge

_DNS_AND_KERBEROS = [53, 88]


class Day(NamedTuple):
    false: list[Incident]
    attacks: dict[str, list[Incident]]
    """The incidents of each."""

    @property
    def missed(self) -> list[str]:
        return [name for name, incidents in self.attacks.items() if not notable(incidents)]


def notable(incidents: list[Incident]) -> list[Incident]:
    return [incident for incident in incidents if incident["severity"] != "low"]


@cache
def attack_flows(month: Month, name: str, day: int) -> pl.DataFrame:
    return flows_of(month.attack(name, day))


def belongs(incident: Incident, kind: str, flows: pl.DataFrame) -> bool:
    """Whether it names the ends and the port of one of an attack's flows, at that flow's time."""
    first, last = (datetime.fromisoformat(incident[end]) for end in ("first_seen", "last_seen"))
    if incident["kind"] != kind:  # Every host asks the domain controller all day.
        flows = flows.filter((pl.col("dst_ip") != DOMAIN_CONTROLLER) | ~pl.col("dst_port").is_in(_DNS_AND_KERBEROS))
    return not flows.filter(
        pl.col("time").is_between(first, last),
        pl.col("src_ip").is_in(list(accused(incident))),
        pl.col("dst_ip").is_in(incident["targets"]),
        pl.col("dst_port").is_in(incident["ports"]),
    ).is_empty()


def run_day(trials: Trials, month: Month, command: str, day: int, store: Path | None) -> Day:
    incidents = trials.run(command, [month.logs(day)], store=store)
    attacks = {
        name: [each for each in incidents if belongs(each, kind, attack_flows(month, name, day))]
        for name, kind in attacks_on(day).items()
    }
    true = {incident["id"] for own in attacks.values() for incident in own}
    false = [incident for incident in incidents if incident["id"] not in true]
    if store:
        with open_store(store) as opened:
            for judgement, ids in (("benign", [incident["id"] for incident in false]), ("attack", sorted(true))):
                if ids:
                    judge(opened, ids, judgement)
    return Day(false, attacks)


def figures(days: list[Day]) -> tuple[int, int, int]:
    false = [incident for day in days for incident in day.false]
    return len(notable(false)), len(false), sum(len(day.missed) for day in days)


def show_last_week(trials: Trials, command: str, without: list[Day], taught: list[Day]) -> None:
    print(f"\n`{command}`, the last week\n")
    print_header("Day", "Simulated attack", "Without verdicts", "With verdicts")
    for number, plain, day in zip(WEEKS[-1], without, taught, strict=True):
        for name in day.attacks:
            cells = (described(each.attacks[name]) + " (missed)" * (name in each.missed) for each in (plain, day))
            print_row(number, name, *cells)
    print()
    print_header("False incidents", "Severity", "Without verdicts", "With verdicts")
    before, after = (
        Counter((each["kind"], each["severity"]) for day in days for each in day.false) for days in (without, taught)
    )
    for key in sorted(before | after):
        print_row(*key, before[key], after[key])
    for number, day in zip(WEEKS[-1], taught, strict=True):
        print(f"\nFalse with verdicts, on day {number}:")
        trials.show(day.false)


def main(options: argparse.Namespace) -> None:
    trials = Trials(options)
    month, last_weeks = Month(trials.office), {}
    measures = ("False, medium or above", "False, any severity", "Missed")
    print_header("Command", "Week", "Attacks", *(title for each in measures for title in (each, "with verdicts")))
    for command in trials.commands:
        with tempfile.TemporaryDirectory() as scratch:
            for number, week in enumerate(WEEKS, 1):
                without, taught = (
                    [run_day(trials, month, command, day, store) for day in week]
                    for store in (None, Path(scratch) / "site.db")
                )
                cells = (cell for pair in zip(figures(without), figures(taught), strict=True) for cell in pair)
                print_row(f"`{command}`", number, sum(len(day.attacks) for day in without), *cells)
        last_weeks[command] = without, taught
    for command, runs in last_weeks.items() if options.incidents else ():
        show_last_week(trials, command, *runs)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="another seed is another office")
    parser.add_argument("--by", choices=COMMANDS, help="run only this command")
    parser.add_argument("--incidents", action="store_true", help="print the last week's attacks and false incidents")
    parser.add_argument("--keep-model", action="store_true", help="use the model of the last run")
    return parser.parse_args()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(arguments())
