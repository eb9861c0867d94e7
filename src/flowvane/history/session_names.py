"""Names single connections, where one address or one proxy serves many names."""

import polars as pl

from flowvane.compute.groups import are_among, hashed
from flowvane.history.channels import CONN
from flowvane.history.connections import IS_INTERNAL
from flowvane.history.history import History
from flowvane.schema.names import DNS, SEEN_IN

_NAME_DELAY_SECONDS = 3


def named_sessions(sessions: pl.DataFrame, history: History) -> pl.DataFrame:
    """By the name that was asked for when it opened, or else by that of the address. A home server needs the first.

    For rows with a number as `session`, a `host`, `peer`, `direction` and `since`, it adds `destination`, `name`,
    `via_proxy` and `is_claimed`. Those to a home server that is no proxy are left out.
    """
    routes = history.destinations().routes
    routes = routes.filter(
        are_among(hashed(routes, "host", "peer"), hashed(sessions, "host", "peer")), pl.col(SEEN_IN) != DNS
    )
    columns = ["destination", "name", "via_proxy", "is_claimed"]
    options = sessions.select("session", "host", "peer", start=pl.col("since").dt.epoch("s")).join(
        routes.select("host", "peer", "channel", "uses", SEEN_IN, *columns), on=["host", "peer"]
    )
    openings = (
        options.filter(pl.col(SEEN_IN) != CONN)
        .with_columns(second=pl.int_ranges("start", pl.col("start") + _NAME_DELAY_SECONDS + 1))
        .explode("second")
    )
    times = history.contact_times.of(routes["channel"], routes["channel"])
    at_opening = openings.join(times, on=["channel", "second"]).sort("second", "uses", "destination")
    by_address = options.filter(~pl.col("via_proxy")).sort("uses", "destination", descending=True)
    names = pl.concat(each.select("session", *columns) for each in (at_opening, by_address)).unique(
        "session", keep="first"
    )
    return (
        sessions.join(names, on="session", how="left")
        .filter(~IS_INTERNAL | pl.col("via_proxy").fill_null(False))
        .with_columns(
            pl.col("via_proxy", "is_claimed").fill_null(False),
            destination=pl.coalesce("destination", "peer"),
        )
    )
