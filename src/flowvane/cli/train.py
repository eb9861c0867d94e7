"""flowvane train"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from flowvane.cli.options import (
    Cluster,
    Costs,
    Drop,
    FalseAlarms,
    Features,
    Files,
    HomeNet,
    Label,
    Normal,
    Seed,
    Since,
    Timezone,
    Until,
)
from flowvane.cli.terminal import show
from flowvane.errors import FlowvaneError, listed
from flowvane.schema.training import ExcusedRecord, FoundRecord, HostsRecord, TrainingRecord, VerdictsRecord
from flowvane.wording import counted, describe_fit, percent

if TYPE_CHECKING:
    from flowvane.pipeline.detector import Detector

_MAX_LISTED = 20
_MAX_LINES = 10
_WINDOW_WORDS = {"short": "a minute", "long": "an hour"}


def train(
    files: Files,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    model: Annotated[
        str | None,
        Option(metavar="bp|elm|delm|best|baseline", help="[default: bp with labelled attacks, else baseline]"),
    ] = None,
    trainer: Annotated[str | None, Option(metavar="adam|gd|rprop|cg|lm", help="For bp.  [default: adam]")] = None,
    label: Label = None,
    normal: Normal = None,
    features: Features = None,
    drop: Drop = None,
    hidden: Annotated[str | None, Option(metavar="64,32", help="The widths of the hidden layers.")] = None,
    pca: Annotated[str | None, Option(metavar="0.9|20", help="The variance share, or the components, to keep.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="The most epochs, for bp.")] = None,
    seed: Seed = 0,
    false_alarms: FalseAlarms = 0.001,
    home_net: HomeNet = None,
    costs: Costs = None,
    store: Annotated[
        Path | None, Option(metavar="FILE", help="Use the verdicts in this store as labels. It is only read.")
    ] = None,
    timezone: Timezone = "UTC",
    since: Since = None,
    until: Until = None,
    cluster: Cluster = None,
) -> None:
    """Learn a detector from flows."""
    from flowvane.inputs.protection import check_not_a_store, check_outputs
    from flowvane.pipeline import training

    check_outputs([output], files, [costs, store])
    check_not_a_store(output)
    start = time.perf_counter()
    detector = training.train(
        files,
        model=model,
        trainer=trainer,
        label=label,
        normal=normal,
        features=features,
        drop=drop,
        hidden=hidden,
        pca=_fraction_or_count(pca),
        epochs=epochs,
        seed=seed,
        false_alarms=false_alarms,
        home_net=",".join(home_net or ()),
        costs=costs,
        store=store,
        timezone=timezone,
        since=since,
        until=until,
        cluster=cluster,
    )
    detector.save(output)
    show_training(detector)
    show(f"Saved {output} after {time.perf_counter() - start:.1f} s.")


def _fraction_or_count(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise FlowvaneError(f"--pca is {text!r}; give a share such as 0.9 or a count such as 20") from None


def show_training(detector: "Detector") -> None:
    record = detector.training
    _show_data(record, detector.features)
    _show_models(record)
    if detector.home:
        show(f"Home:      {detector.home}")
    calibration = record["calibration"]
    show(
        f"Alerts:    on about {percent(calibration['supported'])} of benign flows at most, "
        f"set on {counted(calibration['benign_rows'], 'held-out benign row')}"
    )
    if "hosts" in record:
        _show_expected_incidents(record["hosts"])
        _show_lines("Found:", [_found_line(found) for found in record["hosts"].get("found", [])])
        _show_lines("Excused:", [_excused_line(excused) for excused in record["hosts"].get("excused", [])])


def _show_data(record: TrainingRecord, features: Sequence[str]) -> None:
    classes = [f"{name} {count:,}" for name, count in record["rows"].items()]
    show(f"Flows:     {sum(record['rows'].values()):,} ({listed(classes, _MAX_LISTED)})")
    if "benign_classes" in record:
        show(f"Benign:    {listed(record['benign_classes'], _MAX_LISTED)}, as one class")
    if "verdicts" in record:
        show(f"Verdicts:  {_verdicts_line(record['verdicts'])}")
    if "presumed_normal" in record:
        share = record["presumed_normal"]
        rest = "; the rest look like attacks, and are left out" if share < 1 else ""
        show(f"Labels:    partial, so {percent(share)} of the unlabelled flows are learned as normal{rest}")
    if "sample_rows" in record:
        show(f"Sample:    {record['sample_rows']:,} flows from all over the input, with rare classes kept whole")
    show(f"Features:  {len(features)} ({listed(features)})")
    left_out = [f"{name} ({reason})" for name, reason in record["left_out"].items() if reason != "by request"]
    if left_out:
        show(f"Left out:  {listed(left_out, _MAX_LISTED)}")


def _verdicts_line(verdicts: VerdictsRecord) -> str:
    rows = verdicts["rows"]
    classes = listed([f"{name} {count:,}" for name, count in rows.items()], _MAX_LISTED)
    labelled = f"{counted(sum(rows.values()), 'flow')} ({classes})" if rows else "no flow"
    return f"{verdicts['standing']:,} in the store, which labelled {labelled}"


def _show_models(record: TrainingRecord) -> None:
    if "pca" in record:
        kept = record["pca"]["components"]
        rates = record["pca"]["contribution_rates"]
        show(f"PCA:       {kept} of {len(rates)} components keep {percent(sum(rates[:kept]))} of the variance")
    for fit in record["fits"]:
        if "class" in fit:
            show(f"Best for   {fit['class']}: {describe_fit(fit)}")
        else:
            show(f"Model:     {describe_fit(fit)}")
    if "baseline" in record:
        text = ", ".join(f"{direction} {count:,}" for direction, count in record["baseline"]["rows"].items() if count)
        if "hosts" in record and record["hosts"]["suspect_flows"]:
            text += f"; {record['hosts']['suspect_flows']:,} probes and flows of odd host behaviour not learned"
        show(f"Baseline:  {text}")


def _show_expected_incidents(hosts: HostsRecord) -> None:
    from flowvane.incidents.budget import expected_per_day

    notable, low = expected_per_day(hosts)
    show(
        f"Incidents: these {24 * hosts['days']:,.1f} hours have about {notable:,.0f} a day at medium or above, "
        f"and {low:,.0f} low, before the detections that take hours of history"
    )


def _show_lines(title: str, lines: Sequence[str]) -> None:
    shown = list(lines[:_MAX_LINES])
    if len(lines) > _MAX_LINES:
        shown.append(f"and {len(lines) - _MAX_LINES:,} more, which the model's training record lists")
    for number, line in enumerate(shown):
        show(f"{'' if number else title:11}{line}")


def _found_line(found: FoundRecord) -> str:
    extent = f"{counted(found['incidents'], 'incident')}, {counted(found['flows'], 'flow')}"
    return f"{found['kind']} by {found['host']} ({found['severity']}; {extent}): {found['reason']}"


def _excused_line(excused: ExcusedRecord) -> str:
    who = listed(excused["hosts"])
    if excused["applies_to"] != "host":
        who = f"every {excused['applies_to']} host, because of {who}"
    levels = " and ".join(f"{level:,} {_WINDOW_WORDS[window]}" for window, level in excused["levels"].items())
    return f"{excused['kind']} by {who}: {excused['counted']}, usual up to {levels}"
