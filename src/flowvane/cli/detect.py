"""flowvane detect"""

from dataclasses import asdict

import flowvane
from flowvane.cli.incident_output import (
    Allow,
    Config,
    Delivery,
    Follow,
    Format,
    HistoryDays,
    IncidentsPerDay,
    Intel,
    Metrics,
    MinSeverity,
    Notify,
    Only,
    Output,
    Signals,
    State,
    Store,
)
from flowvane.cli.options import AnySensor, Cluster, Files, ModelPath, Report, Since, Timezone, Until
from flowvane.incidents.budget import PER_DAY


def detect(
    model: ModelPath,
    files: Files,
    format_: Format = "table",
    output: Output = None,
    report: Report = None,
    incidents_per_day: IncidentsPerDay = PER_DAY,
    allow: Allow = None,
    intel: Intel = None,
    only: Only = None,
    min_severity: MinSeverity = "low",
    config: Config = None,
    store: Store = None,
    history_days: HistoryDays = None,
    notify: Notify = None,
    follow: Follow = False,
    state: State = None,
    metrics: Metrics = None,
    timezone: Timezone = "UTC",
    since: Since = None,
    until: Until = None,
    cluster: Cluster = None,
    any_sensor: AnySensor = False,
) -> None:
    """Find incidents in flows: ranked, grouped and explained."""
    signals = Signals() if follow else None  # before the slow imports
    from flowvane.pipeline.reloader import ModelFile
    from flowvane.pipeline.setup import DetectOptions, Setup

    delivery = Delivery(
        format=format_, output=output, report=report, follow=follow, state=state, metrics=metrics, store=store
    )
    delivery.check(files, [model, allow, config, *(intel or ())], needs_an_end=bool(since or until or cluster))
    detector = flowvane.load(model)
    options = DetectOptions(incidents_per_day, allow, intel, only, min_severity, config, store, history_days, notify)
    if signals:
        reader = detector.reader(files, any_sensor=any_sensor, timezone=timezone, with_names=True)
        delivery.keep_following(Setup.of(options, detector), files, reader, signals, ModelFile(model, any_sensor))
        return
    result = flowvane.detect(
        detector,
        files,
        **asdict(options),
        any_sensor=any_sensor,
        timezone=timezone,
        since=since,
        until=until,
        cluster=cluster,
    )
    delivery.deliver(result, model.name)
