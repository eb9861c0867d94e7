"""Draws an incident's evidence. Each kind's guide names one of the drawings."""

import socket
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from ipaddress import IPv4Address, IPv6Address
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import polars as pl

from flowvane.console.callers import IS_CONNECTION
from flowvane.console.charts import Chart, Scale, bars, dots, duration_scale, linear_scale, size_scale, time_scale
from flowvane.schema.incidents import Incident
from flowvane.schema.verdicts import Figures, Footprint
from flowvane.store.database import time_of
from flowvane.wording import counted, size, span

_HOUR, _DAY = 3_600, 86_400
_MOST_BARS, _BINS, _MOST_MOVES, _MOST_DOMAINS = 200, 64, 12, 50
_SECOND = pl.col("time").dt.epoch("ms") / 1_000


class Evidence(NamedTuple):
    record: Incident
    footprint: Footprint
    figures: Figures
    sample: pl.DataFrame
    contacts: Callable[[], pl.DataFrame | None]
    """Reads the host's history, which only some drawings need."""

    @property
    def start(self) -> float:
        return datetime.fromisoformat(self.record["first_seen"]).timestamp()

    @property
    def end(self) -> float:
        return datetime.fromisoformat(self.record["last_seen"]).timestamp()


class Arrow(NamedTuple):
    x: float
    source: int
    target: int
    """Both are lanes."""
    time: datetime
    services: list[str]


class Chain(NamedTuple):
    """A lane for each host, and the moves between them in their order."""

    hosts: list[str]
    arrows: list[Arrow]
    note: str


def drawings_of(chart: str, evidence: Evidence) -> Sequence[Chart | Chain]:
    """Where there is too little for the drawing, it is the activity over time."""
    draw = {"rhythm": _rhythm, "volume": _volume, "spread": _spread, "chain": _chain}.get(chart)
    return (draw and draw(evidence)) or _activity(evidence)


def _rhythm(evidence: Evidence) -> Sequence[Chart | Chain]:
    calls = evidence.figures.get("calls", [])
    gaps = [(later, later - earlier) for earlier, later in pairwise(calls)]
    if not gaps:
        return []
    usual, longest = median(gap for _, gap in gaps), max(gap for _, gap in gaps)
    # One night's pause would flatten all the other gaps.
    x, y = time_scale(calls[0], calls[-1]), duration_scale(min(1.2 * longest, 4 * usual))
    note = f"The latest {counted(len(calls), 'call')}. A program keeps to a narrow band; a person does not."
    if cut := sum(gap > y.high for _, gap in gaps):
        note += f" The top line has {counted(cut, 'longer pause')}, up to {span(longest)}."
    level = (usual, f"median {span(usual)}")
    return [Chart("Time between calls", x, y, dots=dots(x, y, gaps, "main"), level=level, note=note), *_flows(evidence)]


def _volume(evidence: Evidence) -> Sequence[Chart | Chain]:
    hours = _hours(evidence, "bytes_sent")
    if hours is None:
        return []
    before = hours.filter(pl.col("second") + _HOUR <= evidence.start)
    busiest = before.select(pl.max("rest")).item()
    level = (busiest, f"its busiest hour before: {size(busiest)}") if busiest else None
    if usual := evidence.figures.get("usual_bytes_per_day"):
        level = (usual, f"its usual there in a whole day: {size(usual)}")
    x, step, rows = _window(evidence, hours, 3 * _DAY)
    y = size_scale([*rows["own"], *rows["rest"], level and level[0]])
    note = "The scale is logarithmic, and a flow counts in the hour in which it began."
    if level is None:
        note += " There is no earlier history of this host to compare with."
    return [_compared(f"Bytes sent, by {_unit(step)}", x, y, step, rows)._replace(level=level, note=note)]


def _activity(evidence: Evidence) -> Sequence[Chart | Chain]:
    hours = _hours(evidence, "flows")
    if hours is not None:
        x, step, rows = _window(evidence, hours, _DAY // 2)
        y = linear_scale(rows.select(pl.max_horizontal("own", "rest").max()).item())
        return [_compared(f"Flows, by {_unit(step)}", x, y, step, rows), *_flows(evidence)]
    if evidence.sample.is_empty():
        return []
    seconds = evidence.sample.select(_SECOND).to_series()
    x = _time_around(seconds)
    chart = _histogram("Flows over time", seconds.to_list(), x, (x.high - x.low) / _BINS)
    return [chart._replace(note=_sampling(evidence))]


def _hours(evidence: Evidence, figure: str) -> pl.DataFrame | None:
    """For each hour's first `second`, the host's total with the incident's `own` destinations, and with the `rest`."""
    contacts, footprint = evidence.contacts(), evidence.footprint
    if contacts is None:
        return None
    if footprint.is_indirect and figure == "flows":
        domains = list(dict.fromkeys(each.destination for each in footprint.servers))
        name = pl.concat_str(pl.lit("."), "name")
        is_under = pl.any_horizontal(False, *(name.str.ends_with(f".{each}") for each in domains[:_MOST_DOMAINS]))
        is_own, contacts = is_under | pl.col("name").is_in(domains), contacts.filter(~IS_CONNECTION)
    else:
        is_own = pl.col("peer").is_in([each.peer for each in footprint.servers])
        is_own &= pl.col("port").fill_null(0).is_in(footprint.ports)
        contacts = contacts.filter(IS_CONNECTION)
    hours = (
        contacts.select(figure, second=pl.col("hour").dt.epoch("s"), is_own=is_own.fill_null(False))
        .group_by("second")
        .agg(own=(pl.col(figure) * pl.col("is_own")).sum(), rest=(pl.col(figure) * ~pl.col("is_own")).sum())
    )
    during = hours.filter(pl.col("second").is_between(evidence.start - _HOUR, evidence.end))
    return hours if during["own"].sum() else None


def _window(evidence: Evidence, hours: pl.DataFrame, lead: int) -> tuple[Scale, int, pl.DataFrame]:
    """The time around the incident, the seconds of each bar, and the bars' totals."""
    rows = hours.filter(pl.col("second").is_between(evidence.start - lead, evidence.end + _DAY // 2))
    first, last = rows.select(pl.min("second"), last=pl.max("second")).row(0)
    step = _HOUR if last - first <= _MOST_BARS * _HOUR else _DAY
    rows = rows.group_by(pl.col("second") // step * step).agg(pl.sum("own", "rest")).sort("second")
    margin = max(0, 6 - (last - first) // step // 2) * step  # A single bar would fill the plot.
    return time_scale(rows["second"][0] - margin, rows["second"][-1] + step + margin), step, rows


def _unit(step: int) -> str:
    return "the hour" if step == _HOUR else "the day"


def _compared(title: str, x: Scale, y: Scale, step: int, rows: pl.DataFrame) -> Chart:
    marks = [
        *bars(x, y, rows.select("second", "rest").rows(), step, "rest"),
        *bars(x, y, rows.select("second", "own").rows(), step, "main"),
    ]
    legend = [("main", "to this incident's destinations"), ("rest", "to all others")]
    return Chart(title, x, y, bars=sorted(marks, key=lambda mark: -mark.y), legend=legend)


def _flows(evidence: Evidence) -> list[Chart]:
    """A dot for each, by its size, or by the length of its name."""
    flows = evidence.sample.with_columns(at=_SECOND, length=pl.col("name").str.len_chars())
    if flows.height < 2:
        return []
    x, note = _time_around(flows["at"]), _sampling(evidence)
    if note:  # Over time, the gaps in a sample would look like pauses.
        flows = flows.with_columns(at=pl.int_range(1, pl.len() + 1))
        x = linear_scale(flows.height, label="sampled flows, in order of time")
    if flows["bytes_sent"].sum() or flows["bytes_received"].sum():
        y = size_scale([*flows["bytes_sent"], *flows["bytes_received"]])
        marks = dots(x, y, flows.select("at", "bytes_received").rows(), "other")
        marks += dots(x, y, flows.select("at", "bytes_sent").rows(), "main")
        legend = [("main", "sent"), ("other", "received")]
        return [Chart("Bytes in each flow", x, y, dots=marks, legend=legend, note=note)]
    if flows["length"].drop_nulls().n_unique() > 1:
        y = linear_scale(max(flows["length"].drop_nulls()))
        marks = dots(x, y, flows.select("at", "length").rows(), "main")
        return [Chart("Characters in each name", x, y, dots=marks, note=note)]
    return []


def _time_around(seconds: pl.Series) -> Scale:
    margin = (seconds[-1] - seconds[0]) / _BINS
    return time_scale(seconds[0] - margin, seconds[-1] + margin)


def _sampling(evidence: Evidence) -> str:
    kept, flows = evidence.sample.height, evidence.record["flows"]
    return f"A sample of {kept:,} of {flows:,} flows: the first, the largest and the latest." if kept < flows else ""


def _spread(evidence: Evidence) -> Sequence[Chart | Chain]:
    footprint = evidence.footprint
    charts = _addresses({each.peer for each in footprint.servers}, evidence.record["target_count"])
    if len(footprint.ports) > 1:
        step = max(footprint.ports) // _BINS + 1
        ticks = linear_scale(_BINS * step, lambda port: f"{port:.0f}").ticks
        x = Scale(0, _BINS * step, [tick for tick in ticks if tick[0] <= _BINS * step], "port")
        title = f"Spread over {_some_of(len(footprint.ports), evidence.record['port_count'])} ports"
        note = f"Ports reached in each range of {step:,}." if step > 1 else ""
        charts.append(_histogram(title, footprint.ports, x, step)._replace(note=note))
    return [*charts, *_activity(evidence)[:1]] if charts else []


def _some_of(count: int, total: int) -> str:
    """A footprint may lack what a scan reached before its first finding."""
    return f"{count:,} of its {total:,}" if count < total else f"{count:,}"


def _addresses(peers: set[str], total: int) -> list[Chart]:
    """Of the IP version that most of them have."""
    versions = {IPv4Address: _numbers(peers, socket.AF_INET), IPv6Address: _numbers(peers, socket.AF_INET6)}
    version, numbers = max(versions.items(), key=lambda item: len(item[1]))
    if len(numbers) < 2:
        return []
    first, last = min(numbers), max(numbers)
    step = -(-(last - first + 1) // _BINS)
    width = ((last - first) // step + 1) * step
    if version is IPv4Address:
        x = Scale(0, width, [(0, str(version(first))), (width, str(version(last)))], "address")
    else:  # These are too long to stand side by side.
        x = Scale(0, width, [], f"{version(first)} to {version(last)}")
    title = f"Spread over {_some_of(len(numbers), total)} addresses"
    chart = _histogram(title, [number - first for number in numbers], x, step)
    return [chart._replace(note=f"Addresses reached in each range of {step:,}." if step > 1 else "")]


def _numbers(addresses: set[str], family: socket.AddressFamily) -> list[int]:
    numbers = []
    for address in addresses:
        try:
            numbers.append(int.from_bytes(socket.inet_pton(family, address)))
        except (OSError, ValueError):
            continue
    return numbers


def _histogram(title: str, values: Sequence[float], x: Scale, step: float) -> Chart:
    counts = Counter(x.low + (value - x.low) // step * step for value in values)
    y = linear_scale(max(counts.values()))
    return Chart(title, x, y, bars=bars(x, y, counts.items(), step, "main"))


def _chain(evidence: Evidence) -> Sequence[Chart | Chain]:
    distinct = {(move["second"], move["client"], move["peer"]): move for move in evidence.figures.get("moves", [])}
    every = [distinct[key] for key in sorted(distinct)]
    moves = every[:_MOST_MOVES]
    hosts = list(dict.fromkeys(host for move in moves for host in (move["client"], move["peer"])))
    arrows = [
        Arrow(
            round(100 * (place + 0.5) / len(moves), 2),
            hosts.index(move["client"]),
            hosts.index(move["peer"]),
            time_of(move["second"]),
            sorted(move["services"]),
        )
        for place, move in enumerate(moves)
    ]
    note = f"The first {len(moves)} of {len(every):,} moves." if len(every) > len(moves) else ""
    return [Chain(hosts, arrows, note)] if moves else []
