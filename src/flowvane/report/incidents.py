"""The page of `flowvane detect` and `flowvane hunt`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from flowvane.detections.interface import Scope
from flowvane.errors import listed
from flowvane.outputs import incident_wording as wording
from flowvane.pipeline.detect import DetectResult
from flowvane.pipeline.timeline import SLOT_SECONDS, Timeline
from flowvane.report.page import Bullets, Cell, Chart, Charts, Page, Section, Series, Table
from flowvane.schema.incidents import HostRank, Incident, Severity, Summary
from flowvane.wording import counted

_COLUMNS = ("Severity", "Kind", "Host", "First seen", "Against", "Why")
_SHADES: dict[Severity, float] = {"critical": 1.0, "high": 0.6, "medium": 0.2, "low": 0.0}
_MOST_FILES = 4
_MOST_BARS = 150
_MINUTE = 60
_HOUR = 3_600
_BULK_OF_FLOWS = np.array([0.05, 0.95])


def incidents_page(result: DetectResult, model: str | None) -> Page:
    summary = result.summary
    severities = Counter(incident["severity"] for incident in result.incidents)
    sections = [
        *([Section("Timeline", [_timeline(result.timeline, summary["flows"])])] if summary["flows"] else []),
        Section("Incidents, worst first", [_incident_table(result.incidents) if result.incidents else "None."]),
    ]
    if result.hosts:
        sections.insert(len(sections) if model else 0, Section("Top hosts", [_top_hosts(result.hosts)]))
    blind_spots = [f"{spot[0].upper()}{spot[1:]}." for spot in summary["blind_spots"]]
    sections.append(Section("Not shown", [Bullets([*left_out(summary), *blind_spots])]))
    judged = f"judged by {model}" if model else "hunted without a model"
    return Page(
        title="Incidents",
        subtitle=f"{listed(summary['files'], _MOST_FILES)}, {judged}. Times are UTC.",
        verdict=_verdict(result, severities),
        sections=sections,
        headline=[("Flows", f"{summary['flows']:,}"), *((name.title(), f"{severities[name]:,}") for name in _SHADES)],
    )


def _verdict(result: DetectResult, severities: Counter[Severity]) -> list[str]:
    incidents, summary = result.incidents, result.summary
    flows = what_was_read(summary)
    if incidents:
        by_severity = ", ".join(f"{severities[name]:,} {name}" for name in _SHADES if severities[name])
        lines = [f"{counted(len(incidents), 'incident')} in {flows}: {by_severity}."]
        worst = incidents[0]
        if worst["kind"] not in result.detections.kinds_in(Scope.BACKGROUND):
            source = wording.hosts(worst, most=1) or worst["host"]
            lines.append(f"The worst is {worst['kind']} from {source}: {worst['reasons'][0]}.")
    else:
        lines = [f"No incidents in {flows}."]
    if summary["drift"]:
        lines.append(summary["drift"])
    return lines


def _incident_table(incidents: Sequence[Incident]) -> Table:
    return Table(_COLUMNS, list(map(_incident_cells, incidents)), text_columns=len(_COLUMNS), wrapped=True)


def _incident_cells(incident: Incident) -> list[Cell]:
    duration = wording.duration(incident)
    against = (describe(incident, most=1) for describe in (wording.names, wording.targets, wording.ports))
    return [
        Cell(incident["severity"], wording.score(incident["score"]), shade=_SHADES[incident["severity"]]),
        Cell(incident["kind"], strong=True),
        Cell(wording.hosts(incident, most=1) or incident["host"], incident["direction"]),
        Cell(wording.first_seen(incident), duration and f"for {duration}"),
        Cell(", ".join(filter(None, against)), f"({counted(incident['flows'], 'flow')})"),
        Cell(". ".join(incident["reasons"])),
    ]


def left_out(summary: Summary) -> list[str]:
    weaker = counted(summary["below_threshold"], "weaker incident")
    weaker_flows = counted(summary["below_threshold_flows"], "flow")
    lines = [f"{weaker} ({weaker_flows}) fell below the threshold."]
    if more := summary["over_ceiling"]:
        lines.append(f"Raise --incidents-per-day from {summary['incidents_per_day']:g} to see {more:,} of them.")
    if summary["allowed_flows"]:
        lines.append(
            f"The allow-list suppressed {counted(summary['allowed'], 'incident')} and "
            f"{counted(summary['allowed_flows'], 'flow')} in all."
        )
    if like_benign := summary["like_benign"]:
        lines.append(f"Verdicts in the store excused {counted(like_benign, 'incident')}.")
    if summary["skipped"]:
        lines.append(f"{counted(summary['skipped'], 'malformed record')} could not be read.")
    return lines


def what_was_read(summary: Summary) -> str:
    flows, names = counted(summary["flows"], "flow"), counted(summary["names"], "name event")
    return flows if not summary["names"] else f"{flows} and {names}" if summary["flows"] else names


def _top_hosts(hosts: Sequence[HostRank]) -> Table:
    rows = [
        [each["host"], ", ".join(each["kinds"]), each["severity"], str(each["incidents"]), f"{each['flows']:,}"]
        for each in hosts[: wording.MOST_HOSTS]
    ]
    caption = f"The first {len(rows)} of {len(hosts):,} hosts." if len(hosts) > len(rows) else ""
    return Table(["Host", "Kinds", "Severity", "Incidents", "Flows"], rows, caption, text_columns=3)


def _timeline(timeline: Timeline, all_flows: int) -> Charts:
    slots, counts = np.array(sorted(timeline.flows.items())).T
    # A few wild timestamps must not squeeze the real day into a line.
    early, late = slots[np.searchsorted(np.cumsum(counts), _BULK_OF_FLOWS * counts.sum())]
    reach = late - early + _HOUR
    drawn = slots[(slots >= early - reach) & (slots <= late + reach)]
    bar_seconds = SLOT_SECONDS * int((drawn[-1] - drawn[0]) // SLOT_SECONDS // _MOST_BARS + 1)
    edges = np.arange(drawn[0], drawn[-1] + bar_seconds + 1, bar_seconds)
    middles = (edges[:-1] + bar_seconds / 2).tolist()

    def bars(name: str, by_slot: Counter[int]) -> Series:
        heights, _ = np.histogram(list(by_slot), edges - 0.5, weights=list(by_slot.values()))
        return Series(name, middles, heights.tolist(), bars=True)

    flows, findings = bars("all flows", timeline.flows), bars("flagged flows", timeline.findings)
    not_drawn = all_flows - int(sum(flows.y))
    caption = "Flows are flagged as they are read, before incidents are judged, so the two counts differ."
    if not_drawn:
        caption += f" {counted(not_drawn, 'flow')} with times far from the rest are not drawn."
    title = f"Flows per {bar_seconds // _MINUTE} minutes"
    return Charts([Chart(title, "", "Flows", [flows, findings], time_x=True)], caption)
