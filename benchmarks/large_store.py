"""A store of a simulated campus: a month of history, and very many incidents, a third of them judged."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from campus import Campus

import flowvane
from flowvane.history.connections import connections_of
from flowvane.history.name_events import name_events_of
from flowvane.pipeline.recorder import Recorder
from flowvane.schema.incidents import TIME_FORMAT
from flowvane.schema.severity import severity_of
from flowvane.schema.verdicts import Case, Server
from flowvane.simulate import story
from flowvane.simulate.events import flows_of, names_of
from flowvane.store import inbox, incidents
from flowvane.store.database import open_store
from flowvane.store.verdicts import judge

DAYS, INCIDENTS = 30, 100_000
_AT_ONCE = 1_000


def large_store(campus: Campus) -> Path:
    """It is built if it is not there."""
    path, unfinished = campus.folder / "site.db", campus.folder / "unfinished.db"
    if not path.exists():
        campus.folder.mkdir(parents=True, exist_ok=True)
        unfinished.unlink(missing_ok=True)
        _add_history(campus, unfinished)
        _add_incidents(campus, unfinished)
        unfinished.rename(path)
    return path


def _add_history(campus: Campus, path: Path) -> None:
    """As a run of `hunt` on each day's logs would write it, without the time that it takes to find the incidents."""
    for day in range(DAYS):
        events = campus.events(day)
        with open_store(path, create=True) as store, Recorder(store, "campus", is_following=False) as recorder:
            for flows in flows_of(events).with_columns(flow_id=_flow_id()).iter_slices(100_000):
                recorder.note_connections(connections_of(flows, None), pl.Series(dtype=pl.UInt32))
            for names in names_of(events).with_columns(flow_id=_flow_id()).iter_slices(100_000):
                recorder.note_names(name_events_of(names, None))
            recorder.write_history()
            recorder.tidy(is_finished=True)


def _flow_id() -> pl.Expr:
    return "C" + pl.col("time").hash().cast(pl.String)


def _add_incidents(campus: Campus, path: Path) -> None:
    """Those of the demo's story, again and again with the campus's hosts and sites."""
    logs, small = campus.folder / "story", campus.folder / "story.db"
    if not logs.exists():
        story.write_logs(story.ordinary_day(0) + story.intrusion_on(0), logs)
    flowvane.hunt(logs, store=small, min_severity="medium")
    with open_store(small) as store:
        found = {each.record["kind"]: each for each in inbox.find(store, inbox.Filter(), 100)[::-1]}.values()
        patterns = [Case(each.record, *inbox.details_of(store, each.number)) for each in found]
        samples = [incidents.sample_of(store, each.number) for each in found]
    rng = np.random.default_rng(0)
    with open_store(path) as store:
        for first in range(0, INCIDENTS, _AT_ONCE):
            numbers = range(first, first + _AT_ONCE)
            cases = [_varied(patterns[number % len(patterns)], number, campus, rng) for number in numbers]
            flows = {case.incident["id"]: samples[n % len(samples)] for n, case in zip(numbers, cases, strict=True)}
            incidents.put(store, 0, cases, flows)
            judge(store, [case.incident["id"] for case in cases[::3]], "benign")


def _varied(case: Case, number: int, campus: Campus, rng: np.random.Generator) -> Case:
    incident, footprint = case.incident, case.footprint
    host, site = campus.hosts[int(rng.integers(len(campus.hosts)))], campus.sites.row(20_000 + number, named=True)
    later, score = timedelta(days=int(rng.integers(DAYS))), round(float(1 + rng.exponential(2)), 3)
    times = {end: f"{datetime.fromisoformat(incident[end]) + later:{TIME_FORMAT}}" for end in ("first_seen", "last_seen")}
    incident = incident | times | {"id": f"{number:016x}", "host": host, "score": score, "severity": severity_of(score)}
    footprint = footprint._replace(hosts=[host])
    if incident["names"]:
        incident |= {"names": [site["name"]], "targets": [site["first"]]}
        footprint = footprint._replace(servers=[Server(site["first"], site["name"], site["name"])])
    return Case(incident, footprint, case.figures)
