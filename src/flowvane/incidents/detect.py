"""Flows in, a few ranked and explained incidents out."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from flowvane.detector.detector import Detector
from flowvane.detector.reasons import explain
from flowvane.errors import InputError, notices
from flowvane.formats.reading import Flows
from flowvane.incidents import budget, signals
from flowvane.incidents.allow import read_rules
from flowvane.incidents.grouping import NOVEL, STRAY
from flowvane.incidents.watch import Tally, Watch
from flowvane.wording import counted, percent

_EXAMPLES = 10
_DRIFT_SHARE, _FLOWS_TO_TELL = 0.3, 100


@dataclass(frozen=True)
class Detection:
    incidents: list[dict[str, Any]]
    """Worst first."""
    summary: dict[str, Any]
    tally: Tally


def detect(
    detector: Detector,
    flows: Flows,
    *,
    incidents_per_day: float = budget.PER_DAY,
    allow: str | os.PathLike[str] | None = None,
    **reading: Any,
) -> Detection:
    """What `flowvane detect` shows. `reading` is as for `Detector.reader`."""
    if "hosts" not in detector.training:
        raise InputError(
            "this model was trained on flows without times and addresses, so it knows no hosts; use 'score'"
        )
    threshold = budget.threshold_for(detector.training["hosts"], incidents_per_day)
    kinds = [*signals.BEHAVIOURS, NOVEL, STRAY, *detector.classes[1:]]
    watch = Watch(detector, read_rules(Path(allow), kinds) if allow else (), threshold)
    reader = detector.reader(flows, **reading)
    for batch in reader.batches():
        watch.see(batch)
    episodes, tally = watch.episodes(), watch.tally
    above, allowed = pl.col("score") >= threshold, pl.col("allowed")
    incidents, below = _described(detector, episodes.filter(above & ~allowed)), episodes.filter(~above & ~allowed)
    if watch.strays is not None:
        # The first probes of a scan or a flood were taken for strays until its window filled.
        strays = watch.strays.row(0, named=True)
        strays["flows"] -= episodes.filter(pl.col("peak").struct["probe"])["earlier"].sum()
        incidents += [_strays(strays)] if strays["flows"] > 0 else []
    drifted = tally.ordinary >= _FLOWS_TO_TELL and tally.unusual > _DRIFT_SHARE * tally.ordinary
    summary = {
        "files": [Path(account.name).name for account in reader.accounts],
        "flows": tally.flows,
        "skipped": sum(account.skipped for account in reader.accounts),
        "alerts": tally.alerts,
        "incidents": len(incidents),
        "incidents_per_day": incidents_per_day,
        "threshold": threshold,
        "below_threshold": below.height,
        "below_threshold_flows": int(below["flows"].sum()) + tally.pruned_flows,
        "allowed": episodes.filter(above & allowed).height,
        "allowed_flows": tally.allowed_flows,
        "drift": _drift(tally) if drifted else None,
    }
    if drifted:
        notices.warning(summary["drift"])
    return Detection(incidents, summary, tally)


def _drift(tally: Tally) -> str:
    return (
        f"This traffic no longer resembles the training data: {percent(tally.unusual / tally.ordinary)} of its "
        "everyday "
        "flows are unusual, where 1% is expected. Train again on recent logs from this network."
    )


def _described(detector: Detector, episodes: pl.DataFrame) -> list[dict[str, Any]]:
    single = episodes.with_row_index().filter(~pl.col("kind").is_in(signals.BEHAVIOURS))
    flows = single["peak"].struct.field("flow").struct.unnest()
    explained = dict(zip(single["index"], explain(detector, flows, (single["kind"] != NOVEL).to_numpy()), strict=True))
    incidents = []
    for place, episode in enumerate(episodes.iter_rows(named=True)):
        peak = episode["peak"]
        if place in explained:
            evidence = explained[place]
            reasons = [reason.pop("text") for reason in evidence] or [
                _no_single_feature(episode["kind"], peak["direction"])
            ]
        else:
            evidence = [
                {"feature": peak["signal"], "window": peak["window"], "value": peak["shown"], "usual": peak["usual"]}
            ]
            reasons = [
                signals.reason(*(peak[name] for name in ("signal", "window", "shown", "usual", "port", "protocol")))
            ]
        incidents.append(_record(episode, episode["score"], reasons) | {"evidence": evidence})
    return incidents


def _no_single_feature(kind: str, direction: str) -> str:
    if kind == NOVEL:
        return f"training saw hardly any {direction} flows, or none like this one"
    return f"the flow as a whole resembles the class {kind}"


def _strays(cell: dict[str, Any]) -> dict[str, Any]:
    reason = f"{counted(cell['flows'], 'inbound probe')} that nothing answered: the Internet's background noise"
    return _record(cell, 0.0, [reason]) | {"evidence": []}


def _record(episode: dict[str, Any], score: float, reasons: list[str]) -> dict[str, Any]:
    first, last = (episode[name].strftime("%Y-%m-%dT%H:%M:%S.%fZ") for name in ("first_seen", "last_seen"))
    ports = [port for port in episode["ports"] if port]
    # A window's count also covers the flows before its first alarm, whose ports and targets were not kept.
    signal, count = episode["peak"]["signal"] or "", episode["peak"]["shown"]
    return {
        "id": hashlib.sha256(f"{episode['host']} {episode['kind']} {first}".encode()).hexdigest()[:16],
        "status": "close",
        "kind": episode["kind"],
        "host": episode["host"],
        "direction": episode["peak"]["direction"],
        "severity": budget.severity(score),
        "score": score,
        "first_seen": first,
        "last_seen": last,
        "flows": episode["flows"],
        "targets": episode["targets"][:_EXAMPLES],
        "target_count": max(len(episode["targets"]), count if "peers" in signal else 0),
        "ports": ports[:_EXAMPLES],
        "port_count": max(len(ports), count if signal == "ports" else 0),
        "reasons": reasons,
    }
