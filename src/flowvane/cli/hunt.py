"""flowvane hunt"""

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
from flowvane.cli.options import Cluster, Files, HomeNet, Report, Since, Timezone, Until
from flowvane.cli.terminal import say
from flowvane.incidents.budget import PER_DAY


def hunt(
    files: Files,
    home_net: HomeNet = None,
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
) -> None:
    """Find incidents with no model and no training, and rank the hosts."""
    signals = Signals() if follow else None  # before the slow imports
    from flowvane.inputs.options import ReadOptions
    from flowvane.inputs.reader import Reader
    from flowvane.pipeline.setup import DetectOptions, Setup

    delivery = Delivery(
        format=format_, output=output, report=report, follow=follow, state=state, metrics=metrics, store=store
    )
    delivery.check(files, [allow, config, *(intel or ())], needs_an_end=bool(since or until or cluster))
    options = DetectOptions(incidents_per_day, allow, intel, only, min_severity, config, store, history_days, notify)
    if signals:
        reader = Reader(files, ReadOptions(timezone=timezone, with_names=True))
        delivery.keep_following(Setup.of(options, home_net=home_net), files, reader, signals)
        return
    result = flowvane.hunt(
        files,
        home_net=home_net,
        **asdict(options),
        timezone=timezone,
        since=since,
        until=until,
        cluster=cluster,
    )
    delivery.deliver(result, model=None)
    if result.home and result.is_home_inferred:
        say(f"Home is {result.home}. If that is wrong, pass --home-net.")
