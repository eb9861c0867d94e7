"""Who contacted an address or a domain, and since when."""

from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from flowvane.console.paging import Page, page_of
from flowvane.history.channels import CONN
from flowvane.schema.names import DNS, SEEN_IN
from flowvane.store.database import Store
from flowvane.store.history import callers_of

_PAGE_SIZE = 25
_MOST_DETAILS = 3
IS_CONNECTION = pl.col(SEEN_IN) == CONN


class Callers(NamedTuple):
    rows: list[dict[str, Any]]
    """One for each host on the page, the earliest first."""
    page: Page
    first_seen: datetime
    last_seen: datetime


def callers_page(store: Store, destination: str) -> Callers | None:
    callers = callers_of(store, destination)
    if callers is None:
        return None
    hosts = callers.group_by("host").agg(pl.min("first_seen"), pl.max("last_seen")).sort("first_seen", "host")
    page = page_of(hosts.height, _PAGE_SIZE, "callers")
    shown = hosts.slice(page.offset, page.size)
    is_lookup = pl.col(SEEN_IN) == DNS
    totals = (
        callers.filter(pl.col("host").is_in(shown["host"].implode()))
        .group_by("host")
        .agg(
            pl.sum("bytes_sent", "bytes_received"),
            connections=pl.col("flows").filter(IS_CONNECTION).sum(),
            lookups=pl.col("flows").filter(is_lookup).sum(),
            requests=pl.col("flows").filter(~IS_CONNECTION & ~is_lookup).sum(),
            ports=pl.col("port").filter(pl.col("port") > 0).unique().sort().head(_MOST_DETAILS),
            port_count=pl.col("port").filter(pl.col("port") > 0).n_unique(),
            name=pl.col("name").min(),
            name_count=pl.col("name").drop_nulls().n_unique(),
        )
    )
    rows = shown.join(totals, on="host", maintain_order="left").rows(named=True)
    return Callers(rows, page, *hosts.select(pl.min("first_seen"), pl.max("last_seen")).row(0))
