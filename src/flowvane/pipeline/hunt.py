"""`flowvane.hunt`: the incidents in some logs, with no model and no training."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from flowvane.compute.cluster import connected
from flowvane.incidents.budget import PER_DAY
from flowvane.inputs.options import ReadOptions
from flowvane.inputs.reader import Flows, Reader
from flowvane.pipeline.detect import DetectResult, result_of
from flowvane.pipeline.feeding import feed
from flowvane.pipeline.job import Job
from flowvane.pipeline.setup import DetectOptions, FilePath, Names, Setup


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
    cluster: str | None = None,
    client: Any = None,
) -> DetectResult:
    """What `flowvane hunt` shows."""
    options = DetectOptions(incidents_per_day, allow, intel, only, min_severity, config, store, history_days, notify)
    with connected(cluster, client) as workers, Job(Setup.of(options, home_net=home_net), flows) as job:
        reader = Reader(flows, ReadOptions(timezone=timezone, since=since, until=until, with_names=True))
        feed(job, reader, workers)
        return result_of(job, reader)
