"""`flowvane.detect`: flows in, a few ranked and explained incidents out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from flowvane.addresses import HomeNetworks
from flowvane.compute.cluster import connected
from flowvane.detections.interface import DetectionSet
from flowvane.errors import notices
from flowvane.incidents.budget import PER_DAY, Ceiling
from flowvane.incidents.hosts import ranked_hosts
from flowvane.incidents.triage import ALLOWED, SHOWN, WEAK
from flowvane.inputs.reader import Flows, Reader
from flowvane.pipeline.blind_spots import blind_spots
from flowvane.pipeline.detector import Detector
from flowvane.pipeline.feeding import feed
from flowvane.pipeline.job import Job
from flowvane.pipeline.setup import DetectOptions, FilePath, Names, Setup
from flowvane.pipeline.timeline import Timeline
from flowvane.progress import report
from flowvane.schema.incidents import HostRank, Incident, Summary
from flowvane.schema.severity import FAINT, MEDIUM


@dataclass(frozen=True)
class DetectResult:
    incidents: list[Incident]
    hosts: list[HostRank]
    """Both are worst first."""
    summary: Summary
    timeline: Timeline = field(repr=False)
    detections: DetectionSet = field(repr=False, compare=False)
    """Those that ran."""
    home: HomeNetworks | None = field(default=None, repr=False)
    is_home_inferred: bool = field(default=False, repr=False)


def detect(
    detector: Detector,
    flows: Flows,
    *,
    incidents_per_day: float = PER_DAY,
    allow: FilePath | None = None,
    intel: FilePath | Sequence[FilePath] | None = None,
    only: Names = None,
    min_severity: str = "low",
    config: FilePath | None = None,
    store: FilePath | None = None,
    history_days: int | None = None,
    notify: str | Sequence[str] | None = None,
    cluster: str | None = None,
    client: Any = None,
    **reading: Any,
) -> DetectResult:
    """What `flowvane detect` shows. `reading` is as for `Detector.reader`."""
    options = DetectOptions(incidents_per_day, allow, intel, only, min_severity, config, store, history_days, notify)
    with connected(cluster, client) as workers, Job(Setup.of(options, detector), flows) as job:
        reader = detector.reader(flows, with_names=True, **reading)
        feed(job, reader, workers)
        return result_of(job, reader)


def result_of(job: Job, reader: Reader) -> DetectResult:
    engine = job.engine
    if engine.recorder:
        engine.recorder.end_input()
    engine.history.windows.clear()
    report("Judging the history")
    engine.assess()
    triage = engine.triage()
    background = engine.correlator.background(triage.of_history.values())
    outlines = triage.with_background(background)
    shown, over_ceiling = _under_the_ceiling(outlines.filter(fate=SHOWN), engine.ceiling)
    below = pl.concat([outlines.filter(fate=WEAK), over_ceiling])
    allowed = outlines.filter(~pl.col("taught"), fate=ALLOWED)
    flooded = set(outlines.filter("any_host")["targets"].explode())  # The floods have counted those.
    pruned_flows = sum(flows for target, flows in engine.correlator.pruned_flows.items() if target not in flooded)
    summary = Summary(
        files=[Path(stats.name).name for stats in reader.file_stats],
        flows=engine.flows,
        names=engine.names,
        skipped=sum(stats.skipped for stats in reader.file_stats),
        alerts=engine.alerts,
        incidents=shown.height,
        incidents_per_day=engine.ceiling.per_day,
        threshold=max(FAINT, engine.policy.least_score),
        below_threshold=below.height,
        below_threshold_flows=int(below["flows"].sum()) + pruned_flows,
        over_ceiling=over_ceiling.height,
        allowed=allowed.filter(pl.col("score") >= pl.col("least_score")).height,
        allowed_flows=engine.allowed_flows
        + int(allowed.filter(pl.col("of_history") | pl.col("as_a_whole"))["flows"].sum()),
        like_benign=outlines.filter("taught", pl.col("score") >= pl.col("least_score"), fate=ALLOWED).height,
        drift=engine.drift.warning,
        blind_spots=blind_spots(engine),
    )
    for spot in summary["blind_spots"]:
        notices.info(spot)
    if summary["drift"]:
        notices.warning(summary["drift"])
    # Whoever picks the detections wants their whole ranking.
    ranked = pl.concat([shown, over_ceiling]) if job.setup.options.only else shown
    hosts = ranked_hosts(ranked.select("host", "kind", "flows", score="own_score").iter_rows(named=True))
    incidents = triage.incidents(shown, background)
    job.conclude(triage, shown, incidents, background, summary)
    report("")
    is_inferred = not (engine.model or job.setup.home_networks)
    return DetectResult(incidents, hosts, summary, engine.timeline, engine.detections, engine.home, is_inferred)


def _under_the_ceiling(outlines: pl.DataFrame, ceiling: Ceiling) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Those that there is room for, and the rest. Days count from the first low one, so that 24 hours are one day."""
    is_low = pl.col("score") < MEDIUM
    seconds = (pl.col("first_seen") - pl.col("first_seen").filter(is_low).min()).dt.total_seconds()
    rows = outlines.select(is_low, seconds).iter_rows()
    fits = pl.Series([not low or ceiling.admits(second) for low, second in rows], dtype=pl.Boolean)
    return outlines.filter(fits), outlines.filter(~fits)
