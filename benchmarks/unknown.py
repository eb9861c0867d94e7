"""The baseline alone on the office: with every named detection off, do the attacked hosts fill the top of the list?

Logs are kept in the folder that FLOWVANE_OFFICE names, if it is set.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from intrusions import SEVERITIES, Trials, by_severity, described
from office import TEST_DAYS
from printing import print_header, print_row
from scenarios import ATTACKS, Cast

import flowvane
from flowvane.incidents.hosts import ranked_hosts

ATTACKS_AT_ONCE, ROUNDS = (4, 8, 12), 12
CEILINGS = {"default": 3, "none": 1_000}


def detected(trials: Trials, logs: list[Path], ceiling: str = "default", only: str | None = "novel"):
    return flowvane.detect(trials.detector, logs, only=only, incidents_per_day=CEILINGS[ceiling])


def subject_of(trials: Trials, name: str) -> str:
    return ATTACKS[name].subject(Cast(trials.office, name))


def logs_with(trials: Trials, names: list[str]) -> list[Path]:
    days = trials.days(max(ATTACKS[name].days for name in names))
    return [*days, *(trials.logs(name, ATTACKS[name].events) for name in names)]


def alone(trials: Trials) -> None:
    print_header("Simulated attack, alone", "Host's rank", "Rank on the clean day", "Its incidents")
    clean, ranks = detected(trials, trials.days(1)), []
    for name in ATTACKS:
        result, subject = detected(trials, logs_with(trials, [name])), subject_of(trials, name)
        own = [incident for incident in result.incidents if incident["host"] == subject]
        ranks.append(rank_of(subject, result))
        print_row(name, ranks[-1] or "-", rank_of(subject, clean) or "-", described(own))
        trials.show(own)
    print_row("all", f"{ranks.count(1)} of {len(ranks)} first, {sum(rank in (1, 2, 3) for rank in ranks)} in 3", "", "")
    print()


def rank_of(host: str, result) -> int | None:
    return next((place for place, rank in enumerate(result.hosts, 1) if rank["host"] == host), None)


def together(trials: Trials) -> None:
    """Each round draws attacks with different hosts. Only the host that an attack is about counts as attacked."""
    print_header(
        "Attacked hosts, k", "Share of the first k", "Worst round", "Rounds with 3/4", "By the shown incidents"
    )
    for count in ATTACKS_AT_ONCE:
        rng = np.random.default_rng([trials.office.seed, count])
        shares, of_shown = [], []
        for names in (drawn(trials, count, rng) for _ in range(ROUNDS)):
            result = detected(trials, logs_with(trials, list(names.values())))
            for found, hosts in ((shares, result.hosts), (of_shown, ranked_hosts(result.incidents))):
                found.append(sum(rank["host"] in names for rank in hosts[:count]) / count)
        reached = f"{sum(share >= 0.75 for share in shares)} of {ROUNDS}"
        print_row(count, f"{np.mean(shares):.2f}", f"{min(shares):.2f}", reached, f"{np.mean(of_shown):.2f}")
    print()


def drawn(trials: Trials, count: int, rng: np.random.Generator) -> dict[str, str]:
    """The attacks' names, by their hosts."""
    names: dict[str, str] = {}
    for name in rng.permutation(list(ATTACKS)).tolist():
        if len(names) < count:
            names.setdefault(subject_of(trials, name), name)
    return names


def clean(trials: Trials) -> None:
    print_header("Clean day", "Detections", "Ceiling", *map(str.title, SEVERITIES))
    for day in TEST_DAYS:
        for only in ("novel", None):
            for ceiling in CEILINGS:
                incidents = detected(trials, [trials.office.logs(day)], ceiling, only).incidents
                print_row(day, only or "all", ceiling, *by_severity(incidents))
        trials.show(incidents)
    print()


TABLES = {table.__name__: table for table in (together, alone, clean)}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=TABLES, action="append", help="print only this one")
    parser.add_argument("--seed", type=int, default=0, help="another seed is another office")
    parser.add_argument("--incidents", action="store_true", help="print the incidents, with their reasons")
    parser.add_argument("--keep-model", action="store_true", help="use the model of the last run")
    parser.set_defaults(by="detect")
    return parser.parse_args()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    chosen = Trials(arguments())
    for title in chosen.options.table or TABLES:
        TABLES[title](chosen)
