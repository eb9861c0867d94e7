"""A host's page: its incidents over its activity, whom it spoke to, and who contacted it."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

import polars as pl
from flask import Blueprint, abort, render_template, request, url_for

from flowvane.console.callers import IS_CONNECTION, callers_page
from flowvane.console.charts import Band, Chart, bars, linear_scale, time_scale
from flowvane.console.context import current_store
from flowvane.console.paging import Page, page_of
from flowvane.console.typed import DAY, HOUR, address_in, period_in
from flowvane.errors import FlowvaneError
from flowvane.schema.names import DNS, SEEN_IN
from flowvane.store.history import contacts_of, span_of
from flowvane.store.inbox import Filter, StoredIncident, find
from flowvane.wording import counted

views = Blueprint("host", __name__)

_PAGE_SIZE, _MOST_INCIDENTS, _MOST_PORTS = 25, 12, 3
_LONGEST_BY_HOUR = 8 * DAY
_LONGEST_DRAWN = 400 * DAY
_ORDERS = {"flows": "connections", "sent": "bytes_sent", "received": "bytes_received", "newest": "first_seen"}


class Period(NamedTuple):
    start: datetime
    length: timedelta

    @property
    def end(self) -> datetime:
        return self.start + self.length

    @property
    def day(self) -> "Period":
        return Period(self.start.replace(hour=0), DAY)

    @property
    def argument(self) -> str:
        return f"{self.start:%Y-%m-%d}" if self.length == DAY else f"{self.start:%Y-%m-%dT%H}"

    @property
    def label(self) -> str:
        return f"{self.start:%Y-%m-%d}" if self.length == DAY else f"{self.start:%Y-%m-%d %H}:00"

    def moved(self, steps: int) -> "Period":
        return Period(self.start + steps * self.length, self.length)


class Peers(NamedTuple):
    rows: list[dict[str, Any]]
    page: Page
    order: str


@views.get("/host")
def host() -> str:
    store, typed = current_store(), request.args.get("address") or abort(404, "Search for an address to see its page.")
    address, period = address_in(typed) or typed, _chosen_period()
    contacts = contacts_of(store, address)
    day = period and period.day
    wanted = Filter(state=None, host=address, since=day.start if day else None, until=day.end if day else None)
    found = find(store, wanted, _MOST_INCIDENTS + 1)
    incidents = sorted(found[:_MOST_INCIDENTS], key=lambda each: each.record["first_seen"])
    return render_template(
        "host.html",
        address=address,
        period=period,
        incidents=incidents,
        has_more=len(found) > _MOST_INCIDENTS,
        timeline=_timeline(address, contacts, incidents, period),
        peers=None if contacts is None else _peers(contacts, period),
        callers=callers_page(store, address),
        history=span_of(store),
    )


def _chosen_period() -> Period | None:
    if not request.args.get("at", "").strip():
        return None
    start, end = period_in(request.args["at"], "the hour or day")
    return Period(start.replace(minute=0, second=0, microsecond=0), DAY if end > start else HOUR)


def _timeline(
    address: str, contacts: pl.DataFrame | None, incidents: list[StoredIncident], period: Period | None
) -> Chart | None:
    times = [datetime.fromisoformat(time) for each in incidents for time in _ends(each)]
    if contacts is not None:
        times += contacts.select(pl.min("hour"), last=pl.max("hour")).row(0)
    if not times:
        return None
    end = period.day.end if period else max(times).replace(hour=0, minute=0, second=0, microsecond=0) + DAY
    start = period.day.start if period else max(min(times), end - _LONGEST_DRAWN)
    start = start.replace(hour=0, minute=0, second=0, microsecond=0)
    step = HOUR if end - start <= _LONGEST_BY_HOUR else DAY
    totals, noun = ([], "connection") if contacts is None else _totals(contacts, start, end, step)
    x, y = time_scale(start.timestamp(), end.timestamp()), linear_scale(max((n for _, n in totals), default=1))
    marks = []
    for moment, count in totals:
        own = Period(moment, step)
        (bar,) = bars(x, y, [(moment.timestamp(), count)], step.total_seconds(), "main" if own == period else "rest")
        link = url_for(".host", address=address, at=own.argument)
        marks.append(bar._replace(title=f"{own.label}: {counted(count, noun)}", link=link))
    bands = []
    for each in incidents:
        left, right = (x.place(datetime.fromisoformat(time).timestamp()) for time in _ends(each))
        record, link = each.record, url_for("incident.incident", incident_id=each.record["id"])
        label = record["kind"] if record["host"] == address else f"{record['kind']} from {record['host']}"
        bands.append(Band(left, round(right - left, 2), record["severity"], label, link))
    title = f"{noun.capitalize()}s that it made, by the {'hour' if step == HOUR else 'day'}"
    return Chart(title if totals else "", x, y, bars=marks, bands=bands)


def _ends(incident: StoredIncident) -> tuple[str, str]:
    return incident.record["first_seen"], incident.record["last_seen"]


def _totals(contacts: pl.DataFrame, start: datetime, end: datetime, step: timedelta) -> tuple[list[Any], str]:
    """And what they count: a DNS log alone has no connections."""
    connections = contacts.select("hour", "flows", SEEN_IN).filter(IS_CONNECTION)
    rows, noun = (connections, "connection") if connections.height else (contacts, "request")
    rows = rows.filter(pl.col("hour").is_between(start, end, closed="left"))
    return rows.group_by(pl.col("hour").dt.truncate(step)).agg(pl.sum("flows")).sort("hour").rows(), noun


def _peers(contacts: pl.DataFrame, period: Period | None) -> Peers:
    """By name where there is one. `first_seen` is of the whole history, so that a new peer stands out in any hour."""
    order = request.args.get("order") or "flows"
    if order not in _ORDERS:
        raise FlowvaneError(f"the order is {order!r}; give one of {', '.join(_ORDERS)}")
    rows = contacts.lazy().with_columns(subject=pl.coalesce("name", "peer"))
    firsts = rows.group_by("subject").agg(pl.min("first_seen"))
    if period:
        rows = rows.filter(pl.col("hour").is_between(period.start, period.end, closed="left"))
    is_lookup, flows = pl.col(SEEN_IN) == DNS, pl.col("flows")
    totals = (
        rows.group_by("subject")
        .agg(
            pl.sum("bytes_sent", "bytes_received"),
            pl.max("last_seen"),
            connections=(flows * IS_CONNECTION).sum(),
            failed=(pl.col("failed") * IS_CONNECTION).sum(),
            lookups=(flows * is_lookup).sum(),
            requests=(flows * (~is_lookup & ~IS_CONNECTION)).sum(),
        )
        .join(firsts, on="subject")
        .sort(_ORDERS[order], "requests", "lookups", "subject", descending=[True, True, True, False])
        .collect()
    )
    page = page_of(totals.height, _PAGE_SIZE)
    shown = totals.slice(page.offset, page.size)
    ports = pl.col("port").filter(pl.col("port") > 0)
    ends = (
        rows.filter(pl.col("subject").is_in(shown["subject"].implode()), ~is_lookup)
        .group_by("subject")
        .agg(
            peer=pl.col("peer").max_by("flows"),
            peer_count=pl.n_unique("peer"),
            ports=ports.unique().sort().head(_MOST_PORTS),
            port_count=ports.n_unique(),
        )
        .collect()
    )
    return Peers(shown.join(ends, on="subject", how="left", maintain_order="left").rows(named=True), page, order)
