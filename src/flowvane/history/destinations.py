"""Each host's channels, and what the whole network's traffic says of their destinations."""

from datetime import timedelta
from functools import cached_property

import polars as pl

from flowvane.compute.groups import Fold, Groups, hashed, places_among
from flowvane.history.channels import CONN, LOG_STEPS
from flowvane.history.known import NOTHING_KNOWN, destination_ids
from flowvane.history.naming import commonest_first, subnet, subnets_of
from flowvane.reputation.domains import IS_ADDRESS, KNOWN, POPULAR, standing_of
from flowvane.reputation.providers import providers_of
from flowvane.schema.names import DNS, SEEN_IN

CHANNEL_KEYS = ["host", "destination", "port", "protocol"]
NAMELESS, CLAIMED = "nameless", "claimed"
"""Standings, beside those of domains."""
WEB_PORTS = [80, 443, 8080, 8443]
TIME_PORT = 123
TIME_TO_KNOW_A_NETWORK = timedelta(days=1)
WILD_SHARE = 0.02
"""Of the times, which may be far too early."""

_BUSY_QUANTILE = 0.9
_FEWEST_SITES_OF_A_BUSY_HOST = 200
_FEWEST_HOSTS_TO_COMPARE = 10
_FEWEST_MACHINES = 3
_MOST_PEERS = 100
_IS_NAMELESS = pl.col("destination").str.contains(IS_ADDRESS)
_IS_DIRECT = ~pl.col("via_proxy") & (pl.col(SEEN_IN) != DNS)  # so the peer is the destination's own address


class Destinations:
    """`routes` are from `routes_of`, and `known` from `known_destinations`."""

    def __init__(self, routes: pl.DataFrame, known: pl.DataFrame | None) -> None:
        self.routes = routes
        self._known = NOTHING_KNOWN if known is None else known
        self.hosts = routes["host"].n_unique()

    @cached_property
    def channels(self) -> pl.DataFrame:
        """A row for each of CHANNEL_KEYS. `peer` and `name` are the most used, and sizes are of a typical call."""
        routes, logs = self.routes, self.routes[SEEN_IN].unique().to_list()
        keys, order = hashed(routes, *CHANNEL_KEYS), commonest_first(routes, routes["channel"])
        groups = Groups.of(keys, order)
        uses_in = {f"uses in {log}": pl.col("uses") * (pl.col(SEEN_IN) == log) for log in {*logs, CONN}}
        folds: dict[str, Fold] = {
            **dict.fromkeys(("failed", "log_sent", "log_received", *uses_in), "sum"),
            **dict.fromkeys(("via_proxy", "is_claimed", "last_seen"), "max"),
            **dict.fromkeys(("first_seen", "is_lookup"), "min"),
        }
        rows = routes.with_columns(**uses_in, is_lookup=pl.col(SEEN_IN) == DNS)
        merged = groups.merged(
            rows.select(*CHANNEL_KEYS, "peer", "direction", "src_port", "flow_id", "channel", *folds), folds
        )
        has_name = routes["name"].is_not_null()
        names = routes["name"].filter(has_name)
        places = places_among(keys.filter(groups.is_leader), keys.filter(has_name), order.filter(has_name))
        connections, uses = pl.col(f"uses in {CONN}"), pl.max_horizontal(*uses_in)

        def typical(log_sum: str) -> pl.Expr:
            return (((pl.col(log_sum) / connections / LOG_STEPS).exp() - 1) * connections / uses).fill_nan(None)

        return merged.with_columns(
            names.gather(places), uses=uses, size_sent=typical("log_sent"), size_received=typical("log_received")
        ).drop("log_sent", "log_received", *uses_in)

    def routes_of(self, channels: pl.DataFrame) -> pl.DataFrame:
        """The `peer`, `channel`, `uses` and `is_timed` of their routes, each with its channel's `number`."""
        places = places_among(hashed(self.routes, *CHANNEL_KEYS), hashed(channels, *CHANNEL_KEYS))
        routes = self.routes.select("peer", "channel", "uses", "is_timed").filter(places.is_not_null())
        return routes.with_columns(channels["number"].gather(places.drop_nulls()))

    def with_peers(self, channels: pl.DataFrame) -> pl.DataFrame:
        """Adds `peers`, the most used first."""
        routes = self.routes_of(channels).sort("uses", "peer", descending=[True, False])
        peers = routes.group_by("number").agg(peers=pl.col("peer").unique(maintain_order=True).head(_MOST_PEERS))
        return channels.join(peers, on="number", how="left")

    @cached_property
    def _watched(self) -> pl.DataFrame:
        """The times of the connections, where there are any: a name log may cover other days."""
        calls = self.routes.filter(pl.col(SEEN_IN) == CONN)
        return (calls if calls.height else self.routes).select("first_seen", "last_seen")

    @cached_property
    def seconds(self) -> float:
        """How long the network was watched."""
        times = pl.concat(self._watched.get_columns()).dt.epoch("s").sort()
        wild = int(WILD_SHARE * len(times))
        return times[-1 - wild] - times[wild] if len(times) else 0

    def with_context(self, channels: pl.DataFrame) -> pl.DataFrame:
        """For rows with a `host`, `destination`, `peer`, `via_proxy` and `is_claimed`, it adds:

        standing     that of the domain, or NAMELESS or CLAIMED
        provider     whose range the address is in
        users        the hosts that use the destination
        neighbours   for an address, the hosts that use its subnet
        siblings     for an address, how many in its subnet are used
        beside       for an address, a well-known domain in its subnet
        strangers    how many nameless addresses this host speaks to
        named_share  how many of this host's destinations have a name
        ports_used   how many different ports this host's servers have
        machines     for how many of the network's busier hosts its browsing would do
        known_since  when any host first used the destination
        is_old       whether the training logs have it
        is_new       whether the network was watched for a day or more without it
        """
        nameless = pl.when(_IS_NAMELESS & ~pl.col("via_proxy")).then(subnet(pl.col("destination"))).alias("subnet")
        channels = channels.with_columns(nameless, domain=pl.when(~_IS_NAMELESS).then("destination"))
        unnamed = pl.when("is_claimed").then(pl.lit(CLAIMED)).otherwise(pl.lit(NAMELESS))
        return (
            channels.with_columns(
                standing=pl.coalesce(standing_of(channels["domain"]), unnamed),
                provider=pl.when(~pl.col("via_proxy")).then(providers_of(channels["peer"])),
            )
            .join(self._usage, on="destination", how="left")
            .join(self._subnets(channels["subnet"]), on="subnet", how="left")
            .join(self._habits, on="host", how="left")
            .with_columns(
                pl.col("users", "neighbours", "siblings", "strangers", "ports_used", "machines").fill_null(1),
                pl.col("named_share").fill_null(0),
                pl.col("is_old", "is_new").fill_null(False),
            )
            # A proxy or a resolver at home is only the way out.
            .with_columns(pl.col("direction").replace("internal", "outbound"))
            .drop("subnet", "domain")
        )

    def names_of(self, incidents: pl.DataFrame, only_true: bool = False) -> pl.Series:
        """For rows with a `host` and its `targets`, the names by which it knows the first few."""
        routes = self.routes.filter(pl.col("host").is_in(incidents["host"].unique().implode()))
        routes = routes.filter(~pl.col("is_claimed")) if only_true else routes
        named = routes.filter(_IS_DIRECT).drop_nulls("name").sort("uses", "name", descending=[True, False])
        found = (
            incidents.select("host", peer=pl.col("targets").list.head(_MOST_PEERS))
            .with_row_index()
            .explode("peer")
            .join(named.select("host", "peer", "name"), on=["host", "peer"], how="left", maintain_order="left_right")
        )
        return found.group_by("index", maintain_order=True).agg(
            pl.col("name").drop_nulls().unique(maintain_order=True)
        )["name"]

    @cached_property
    def _usage(self) -> pl.DataFrame:
        starts = pl.concat([self._watched["first_seen"], self._known["first_seen"]]).sort()
        watched_since = pl.lit(starts.slice(int(WILD_SHARE * len(starts)), 1)).first()
        used = self.routes.group_by("destination").agg(
            pl.col("peer").filter(_IS_DIRECT).min().fill_null(""),
            users=pl.n_unique("host"),
            known_since=pl.min("first_seen"),
        )
        # Training may have had no names.
        ids, peer_ids = destination_ids(used["destination"]), destination_ids(used["peer"])
        used = used.with_columns(id=ids.zip_with(ids.is_in(self._known["id"].implode()), peer_ids))
        usage = used.join(self._known, on="id", how="left").select(
            "destination",
            users=pl.max_horizontal("users", "hosts"),
            known_since=pl.min_horizontal("known_since", "first_seen"),
            is_old=pl.col("hosts").is_not_null(),
        )
        is_late = pl.col("known_since") - watched_since >= TIME_TO_KNOW_A_NETWORK
        return usage.with_columns(is_new=is_late & ~pl.col("is_old"))

    @cached_property
    def _by_subnet(self) -> pl.DataFrame:
        routes = self.routes.lazy().filter(_IS_DIRECT, pl.col("failed") < pl.col("uses"))
        ends = routes.select("host", "peer", "destination").collect()
        return ends.with_columns(subnets_of(ends["peer"]))

    def _subnets(self, wanted: pl.Series) -> pl.DataFrame:
        routes = self._by_subnet.filter(pl.col("subnet").is_in(wanted.unique().implode()))
        domains = routes.select(pl.when(~_IS_NAMELESS).then("destination")).to_series()
        is_well_known = standing_of(domains).is_in([POPULAR, KNOWN])
        return (
            routes.with_columns(beside=pl.when(is_well_known).then("destination"))
            .group_by("subnet")
            .agg(pl.min("beside"), neighbours=pl.n_unique("host"), siblings=pl.n_unique("peer"))
        )

    @cached_property
    def _habits(self) -> pl.DataFrame:
        # A time pool or a scan would make any host look as if it spoke to the whole world.
        is_telling = (pl.col("port") != TIME_PORT) & (pl.col("failed") < pl.col("uses")) & (pl.col(SEEN_IN) != DNS)
        spoken_to = self.routes.lazy().filter(is_telling).select("host", "destination", "port").collect()
        spoken_to = spoken_to.filter(Groups.of(spoken_to.hash_rows()).is_leader).with_columns(is_nameless=_IS_NAMELESS)
        habits = spoken_to.group_by("host").agg(
            strangers=pl.col("destination").filter("is_nameless").n_unique(),
            named_share=(~pl.col("is_nameless")).mean(),
            sites=pl.col("port").is_in(WEB_PORTS).sum(),
        )
        busy = pl.col("sites").quantile(_BUSY_QUANTILE, "lower").clip(_FEWEST_SITES_OF_A_BUSY_HOST)
        machines = (pl.col("sites") / busy).clip(1) if habits.height >= _FEWEST_HOSTS_TO_COMPARE else pl.lit(1.0)
        # A scan has many ports or many addresses, but only a peer-to-peer program has a port for each address.
        lowest = Groups.of(hashed(self.routes, "host", "peer"), self.routes["port"]).is_leader
        ports = self.routes.select("host", "port").filter(lowest).group_by("host").agg(ports_used=pl.n_unique("port"))
        return habits.with_columns(machines=machines).drop("sites").join(ports, on="host")

    def gateways(self) -> pl.DataFrame:
        """Each `host` that browses for several `machines`, as a NAT gateway or a proxy does."""
        return self._habits.filter(pl.col("machines") >= _FEWEST_MACHINES).select("host", "machines")
