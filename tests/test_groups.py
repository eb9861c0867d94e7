"""The quick ways to merge rows and to find domains, against the plain ones."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from flowvane.compute.groups import places_among
from flowvane.history.tables import Table
from flowvane.reputation import domains
from flowvane.reputation.lists import warning_list


@pytest.mark.parametrize("seed", range(3))
def test_a_table_merges_as_polars_groups(seed):
    rng, count = np.random.default_rng(seed), 3_000
    some = pl.Series(rng.random(count) < 0.6)
    rows = pl.DataFrame(
        {
            "host": rng.integers(40, size=count).astype(str),
            "port": rng.integers(30, size=count),
            "flows": rng.integers(100, size=count),
            "bytes": pl.Series(rng.integers(100, size=count)).set(some, None),
            "name": pl.Series(rng.integers(1_000, size=count).astype(str)).set(some, None),
            "failed": rng.random(count) < 0.2,
            "first_seen": pl.Series(rng.permutation(count)).cast(pl.Datetime),
            "flow_id": np.arange(count).astype(str),
        }
    )
    table = Table(
        "", ("host", "port"), ("flows", "bytes"), ("first_seen", "name"), ("failed",), ("flow_id",), 500, ("flows",)
    )
    expected = rows.group_by("host", "port").agg(
        pl.sum("flows"),
        pl.when(pl.count("bytes") > 0).then(pl.sum("bytes")),
        pl.min("first_seen", "name"),
        pl.max("failed"),
        pl.col("flow_id").min_by("first_seen"),
    )
    merged = table.merge(rows.iter_slices(700))
    assert_frame_equal(merged, expected.top_k(500, by=["flows", "host", "port"]), check_row_order=False)
    assert rows.shape == (count, 8)


def test_a_look_up_finds_the_least_of_the_equal_rows():
    wanted, others = (pl.Series(values, dtype=pl.UInt64) for values in ([7, 9, 5, 7], [5, 7, 7, 7]))
    assert places_among(wanted, others).to_list() == [1, None, 0, 1]
    assert places_among(wanted, others, pl.Series([0, 3, 1, 2])).to_list() == [2, None, 0, 2]


def test_many_names_at_once_get_the_domains_that_each_gets_alone():
    odd = ["a.b.ck", "www.ck", "x.city.kobe.jp", "a.b.co.uk", "co.uk", "a..b.com", "pc.corp", "4.3.in-addr.arpa", "com"]
    odd += ["a.xn--55qx5d.cn", "a.b.xn--fiqs8s", "a.b.s3.amazonaws.com", "x.y.duckdns.org", "é.b.example", "a b.c.org"]
    dynamic = [f"pc.home.{name.lstrip('.')}" for name in warning_list("dynamic-dns")[::20]]
    names = pl.Series([*odd, *dynamic, *warning_list("cisco_top20k")[::10]])
    assert domains.domains_of(names).to_list() == [domains._domain(name) for name in names]
