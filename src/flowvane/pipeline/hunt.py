"""`flowvane.hunt`: the incidents in some logs, with no model and no training."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain

import polars as pl

from flowvane.addresses import find_home
from flowvane.addresses.guess import ENOUGH_FLOWS, evidence_in
from flowvane.compute.frames import stacked
from flowvane.compute.threads import in_two_stages
from flowvane.incidents.budget import PER_DAY
from flowvane.inputs.options import ReadOptions
from flowvane.inputs.reader import Flows, Reader
from flowvane.pipeline.detect import DetectResult, result_of
from flowvane.pipeline.job import Job
from flowvane.pipeline.preparing import check_hosts
from flowvane.pipeline.setup import DetectOptions, FilePath, Names, Setup
from flowvane.schema.names import holds_names

_MOST_WAITING_RECORDS = 2_000_000


def hunt(
    flows: Flows,
    *,
    home_net: Names = None,
    incidents_per_day: float = PER_DAY,
    allow: FilePath | None = None,
    intel: FilePath | Sequence[FilePath] | None = None,
    only: Names = None,
    min_severity: str = "low",
    config: FilePath | None = None,
    store: FilePath | None = None,
    history_days: int | None = None,
    notify: str | Sequence[str] | None = None,
    timezone: str = "UTC",
    since: str | datetime | None = None,
    until: str | datetime | None = None,
) -> DetectResult:
    """What `flowvane hunt` shows."""
    options = DetectOptions(incidents_per_day, allow, intel, only, min_severity, config, store, history_days, notify)
    with Job(Setup.of(options, home_net=home_net), flows) as job:
        engine = job.engine
        reader = Reader(flows, ReadOptions(timezone=timezone, since=since, until=until, with_names=True))
        batches = reader.events()
        first = _first_batches(batches)
        evidence = [batch for batch in first if not holds_names(batch)] or first
        engine.home = find_home(stacked(list(map(evidence_in, evidence))), job.setup.home_networks)
        engine.home_guess = None
        in_two_stages(engine.preparer, engine.apply, chain(_handed_over(first), batches))
        return result_of(job, reader)


def _first_batches(batches: Iterator[pl.DataFrame]) -> list[pl.DataFrame]:
    """Enough to tell the home networks by."""
    first = []
    flows = records = 0
    for batch in batches:
        check_hosts(batch)
        first.append(batch)
        records += batch.height
        flows += 0 if holds_names(batch) else batch.height
        if flows >= ENOUGH_FLOWS or records >= _MOST_WAITING_RECORDS:
            break
    return first


def _handed_over(batches: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    while batches:
        yield batches.pop(0)
