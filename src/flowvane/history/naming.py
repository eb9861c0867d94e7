"""Gives each row of CHANNELS its destination: the domain that the host asked for, or else the address."""

import polars as pl

from flowvane.compute.groups import Groups, are_among, hashed, places_among
from flowvane.compute.hashing import stable_hash
from flowvane.history.channels import CONN, channel_ids
from flowvane.history.connections import IS_INTERNAL
from flowvane.reputation.domains import IS_ADDRESS
from flowvane.schema.names import DNS, SEEN_IN

_FEWEST_DOMAINS_OF_A_PROXY = 5
# A host's look-ups are all seen if they explain this share of the servers that it names, and these are enough.
_CONFIRMED_SHARE = 0.8
_FEWEST_NAMED_SERVERS = 10

_MOST_DOMAINS_OF_AN_ADDRESS = 8

_ENDS = ["host", "peer", "port"]
_NAMING = ["destination", "name", "is_claimed"]
_HAS_DOMAIN = pl.col("domain") != ""


def subnet(address: pl.Expr) -> pl.Expr:
    """The /24, or the /48."""
    return address.str.extract(r"^(\d+\.\d+\.\d+\.|(?:[0-9a-f]*:){3})").alias("subnet")


def subnets_of(addresses: pl.Series) -> pl.Series:
    distinct = addresses.unique()
    return addresses.replace(distinct, pl.select(subnet(pl.lit(distinct))).to_series()).alias("subnet")


def routes_of(channels: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Without what a proxy or a resolver only passes on. These columns are added:

    channel      its id in `ContactTimes`
    destination  a domain or an address
    is_timed     whether its times count; a connection's do not where name events give the same, name by name
    via_proxy    whether the peer is a proxy
    is_claimed   the host gave a name that it never looked up, so the destination is the address
    """
    rows = channels.with_columns(channel_ids(channels), is_timed=True, via_proxy=False, is_claimed=False)
    lookups = rows.filter(pl.col(SEEN_IN) == DNS, _HAS_DOMAIN).with_columns(destination="domain")
    requests = _with_proxies(rows.filter(~pl.col(SEEN_IN).is_in([CONN, DNS])))
    named = _with_claims(requests.filter(_HAS_DOMAIN), answers)
    unnamed = pl.concat([rows.filter(pl.col(SEEN_IN) == CONN), requests.filter(~_HAS_DOMAIN)])
    del rows, requests
    calls = pl.concat([named, _named_by_address(unnamed, named, lookups, answers).select(named.columns)])

    is_reached = are_among(hashed(lookups, "host", "destination"), hashed(calls, "host", "destination"))
    to_resolver = are_among(hashed(calls, *_ENDS), hashed(lookups, *_ENDS).unique())
    routes = pl.concat([_without(calls, to_resolver), lookups.filter(~is_reached).with_columns(name="domain")])

    proxied = named.filter("via_proxy")
    passed_on = pl.concat(each.select("host", "peer", "destination") for each in (proxied, lookups))
    asked_of = hashed(passed_on.filter(pl.col("host") != pl.col("peer")), "peer", "destination")
    is_forwarded = routes["host"].is_in(proxied["peer"].unique().implode()) | (routes[SEEN_IN] == DNS)
    return _without(routes, is_forwarded & are_among(hashed(routes, "host", "destination"), asked_of))


def _without(rows: pl.DataFrame, goes: pl.Series) -> pl.DataFrame:
    return rows.filter(~goes) if goes.any() else rows


def _with_proxies(requests: pl.DataFrame) -> pl.DataFrame:
    """A request to a home server counts only if that is a proxy."""
    servers = hashed(requests, "peer", "port")
    at_home = requests.with_columns(server=servers).filter(IS_INTERNAL)
    serves_many = at_home.filter(pl.n_unique("domain").over("server") >= _FEWEST_DOMAINS_OF_A_PROXY)["server"]
    via_proxy = are_among(servers, pl.concat([serves_many, servers.filter(requests["proxied"].fill_null(False))]))
    return requests.with_columns(via_proxy=via_proxy).filter(~IS_INTERNAL | (pl.col("via_proxy") & _HAS_DOMAIN))


def _with_claims(named: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """A client may put any name in its request. It takes a look-up to show that the address belongs to the name."""
    asked, resolved = (
        hashed(each.with_columns(subnets_of(each["peer"])), "domain", "subnet") for each in (named, answers)
    )
    is_confirmed = pl.col("is_confirmed")
    is_direct = ~pl.col("via_proxy")
    sees_lookups = (is_confirmed.filter(is_direct).mean() >= _CONFIRMED_SHARE) & (
        is_direct.sum() >= _FEWEST_NAMED_SERVERS
    )
    is_claimed = (is_direct & ~is_confirmed & sees_lookups.over("host")).fill_null(False)
    return (
        named.with_columns(is_confirmed=are_among(asked, resolved))
        .with_columns(is_claimed=is_claimed)
        .drop("is_confirmed")
        .with_columns(
            destination=pl.when("is_claimed").then("peer").otherwise("domain"),
            name=pl.when(~pl.col("domain").str.contains(IS_ADDRESS)).then("name"),
        )
    )


def _named_by_address(
    unnamed: pl.DataFrame, named: pl.DataFrame, lookups: pl.DataFrame, answers: pl.DataFrame
) -> pl.DataFrame:
    """By the name that this host gave the address, or looked up for it, or else by the one that other hosts use."""
    columns = ["peer", *_NAMING, "uses"]
    direct = named.select("host", *columns, "via_proxy").filter(~pl.col("via_proxy")).drop("via_proxy")
    resolved = answers.with_columns(destination="domain", is_claimed=False).select(columns)
    ends = hashed(unnamed, "host", "peer")
    own = direct.select(
        pl.col(_NAMING).gather(places_among(ends, hashed(direct, "host", "peer"), commonest_first(direct)))
    )

    left = unnamed.select("host", "peer").with_row_index().filter(own["destination"].is_null())
    resolved_left = resolved.filter(are_among(hashed(resolved, "peer"), hashed(left, "peer")))
    is_common = pl.int_range(pl.len()).over("peer") < _MOST_DOMAINS_OF_AN_ADDRESS
    asked = left.join(resolved_left.sort(commonest_first(resolved_left)).filter(is_common), on="peer")
    asked = asked.filter(are_among(hashed(asked, "host", "destination"), hashed(lookups, "host", "destination")))
    asked = asked.filter(Groups.of(asked["index"].hash(), commonest_first(asked)).is_leader)
    left = left.join(asked, on="index", how="anti")
    known = pl.concat([direct.filter(~pl.col("is_claimed")).select(columns), resolved_left])
    known = known.filter(are_among(hashed(known, "peer"), hashed(left, "peer")))
    by_anybody = known.select(
        pl.all().gather(places_among(hashed(left, "peer"), hashed(known, "peer"), commonest_first(known)))
    )
    others = pl.concat(
        [asked.select("index", *columns), by_anybody.with_columns(left["index"]).select("index", *columns)]
    )
    others = others.sort("index")
    names = [own[name].scatter(others["index"], others[name]) for name in _NAMING]

    servers = hashed(named, *_ENDS)
    requests = pl.DataFrame({"server": servers, "uses": named["uses"]})
    requests = Groups.of(hashed(named, *_ENDS, SEEN_IN)).merged(requests, {"uses": "sum"})
    own_servers = hashed(unnamed, *_ENDS)
    events = requests["uses"].gather(places_among(own_servers, requests["server"], -requests["uses"])).fill_null(0)
    calls = unnamed.with_columns(names).with_columns(
        pl.col("is_claimed").fill_null(False),
        destination=pl.coalesce("destination", "peer"),
        is_timed=(pl.col(SEEN_IN) != CONN) | (pl.col("uses") > 2 * events),
    )
    return _without(calls, are_among(own_servers, servers.filter(named["via_proxy"])))


def commonest_first(rows: pl.DataFrame, among_equals: pl.Series | None = None) -> pl.Series:
    """An order by `uses`. Among equals it goes by a hash, which unlike a row's place is the same in every run."""
    if among_equals is None:
        among_equals = pl.Series(stable_hash(rows["name"].fill_null(rows["destination"])))
    return among_equals.cast(pl.Float64) / 2.0**65 - rows["uses"]
