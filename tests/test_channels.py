"""Beacons and long connections, each beside its harmless look-alike."""

import numpy as np
import polars as pl
import pytest
from zeek_rows import START

from flowvane.history import contact_times
from flowvane.history.channels import CHANNELS
from flowvane.history.contact_times import ContactTimes
from flowvane.history.rhythm import CLEAR_EVIDENCE, rhythms
from flowvane.pipeline.setup import DetectOptions, Setup
from flowvane.schema.names import DNS, HTTP
from flowvane.simulate.channels import call_times, calls, name_events

HOST, RESOLVER, PROXY = "10.0.1.20", "10.0.0.2", "10.0.0.3"
SERVER = "203.0.113.77"
SERVERS = [f"198.18.{n}.7" for n in range(5)]
IN_AWS = "52.215.95.120"


def times(sleep=60, jitter=0.2, hours=24, start=START, seed=0):
    return call_times(start, hours, sleep, jitter, np.random.default_rng(seed))


def beacon(servers=(SERVER,), host=HOST, port=443, **timing):
    return calls(host, servers, times(**timing), port=port)


def session(hours, server=SERVER, port=4_444, start=START):
    return calls(HOST, [server], np.array([start]), port=port, duration=3_600 * hours, sizes=(400_000, 90_000))


def browsing(host=HOST, sites=120):
    """Bursts of visits to sites of their own, each looked up first."""
    rng = np.random.default_rng(1)
    visits = np.sort(START + rng.uniform(0, 86_400, sites)).repeat(3) + rng.uniform(0, 20, 3 * sites)
    flows = calls(host, [f"198.19.{n}.9" for n in range(sites) for _ in range(3)], visits, size_noise=1)
    names = [f"www.site{n}.example" for n in range(sites) for _ in range(3)]
    return [flows, name_events(flows, names), name_events(flows, names, DNS, RESOLVER)]


def named(flows, *names):
    return [flows, name_events(flows, names), name_events(flows, names, DNS, RESOLVER)]


def found(*batches, allow=None):
    engine = Setup.of(DetectOptions(20, allow), home_net="10.0.0.0/8").engine()
    for batch in batches:
        engine.process(batch)
    return engine.incidents()


def notable(*batches):
    return [(each["kind"], each["host"], each["severity"]) for each in found(*batches) if each["severity"] != "low"]


def score(*batches):
    return found(*batches)[0]["score"]


# Rhythm


def evidence_in(series):
    rows = pl.DataFrame({"key": range(len(series)), "second": [np.unique(each.astype(int)) for each in series]})
    return rhythms(rows.explode("second"), "key")


@pytest.mark.parametrize("mean_gap", [0.5, 2, 5, 30, 100, 1_000, 10_000])
def test_random_arrivals_have_no_rhythm_at_any_rate(mean_gap):
    rng = np.random.default_rng(0)
    evidence = evidence_in([rng.exponential(mean_gap, 300).cumsum() for _ in range(300)])["evidence"]
    assert (evidence >= 2.5).mean() < 0.05
    assert (evidence >= CLEAR_EVIDENCE).mean() < 0.005


@pytest.mark.parametrize("jitter", [0, 0.3, 0.9])
@pytest.mark.parametrize("sleep", [30, 300, 43_200])
def test_a_timer_has_its_pace(sleep, jitter):
    measured = evidence_in([times(sleep, jitter, hours=sleep / 30, seed=seed) for seed in range(20)])
    assert measured["evidence"].median() >= CLEAR_EVIDENCE
    assert measured["pace"].median() == pytest.approx(sleep * (1 - jitter / 2), rel=0.15)


def test_jitter_of_nine_tenths_either_way():
    rng = np.random.default_rng(0)
    evidence = evidence_in([(600 * rng.uniform(0.1, 1.9, 48)).cumsum() for _ in range(100)])["evidence"]
    assert (evidence >= 2.5).mean() > 0.95


def test_thinning_the_times_changes_no_rhythm_and_depends_on_no_order():
    rng = np.random.default_rng(0)
    series = [times(7, 0.5), times(900).repeat(9) + rng.uniform(0, 30, len(times(900)) * 9), rng.uniform(0, 9e4, 9_000)]
    rows = pl.DataFrame(
        {"channel": pl.Series(range(3), dtype=pl.UInt64), "second": [each.astype(int) for each in series]}
    )
    rows = rows.explode("second")
    at_once, in_parts = ContactTimes(), ContactTimes()
    at_once.add(rows)
    for part in rows.sample(fraction=1, shuffle=True, seed=0).iter_slices(2_000):
        in_parts.add(part)
        in_parts.rows()
    assert in_parts.rows().equals(at_once.rows())
    assert at_once.rows().height < 1_600
    assert (
        rhythms(at_once.rows(), "channel").drop("episodes").equals(rhythms(rows.unique(), "channel").drop("episodes"))
    )


# Beacons


def test_a_beacon_is_told_as_an_analyst_would_tell_it():
    (incident,) = found(*browsing(), beacon(sleep=29, jitter=0, port=80))
    assert incident["reasons"] == [f"calls {SERVER}:80 every 29 s, 2,980 times in 24 h; no name; no other host uses it"]
    assert (incident["severity"], incident["targets"], incident["flows"]) == ("high", [SERVER], 2_980)
    assert incident["examples"][0]["community_id"].startswith("1:")


def test_browsing_is_no_beacon_with_or_without_names():
    assert found(*browsing()) == found(browsing()[0]) == []


SHAPES = {
    "half a day's sleep": beacon(sleep=43_200, hours=120),
    "90% jitter": beacon(jitter=0.9),
    "one hour": beacon(hours=1),
    "bursts": calls(HOST, [SERVER], (times(900)[:, None] + [0, 1, 4, 11, 25]).ravel()),
    "only while awake": pl.concat(beacon(hours=3, start=START + 3_600 * hour) for hour in (0, 7, 24)),
    "failing": beacon().with_columns(
        state=pl.lit("unanswered"), src_packets=2, src_bytes=120, dst_packets=0, dst_bytes=0
    ),
    "the victim's packets unseen": beacon().with_columns(state=pl.lit("partial"), src_packets=None, src_bytes=None),
    "with one large upload": pl.concat(
        [beacon(hours=2), calls(HOST, [SERVER], np.array([START]), sizes=(10**10, 900))]
    ),
    "then interactive": pl.concat([beacon(), beacon(sleep=1.2, hours=0.3, start=START + 86_400)]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_beacon_of_any_shape(shape):
    (incident,) = (each for each in found(*browsing(), SHAPES[shape]) if each["kind"] == "beacon")
    assert (incident["targets"], incident["severity"] != "low") == ([SERVER], True)


@pytest.mark.parametrize("order", ["in turn", "at random", "one after the other"])
@pytest.mark.parametrize("has_names", [False, True])
def test_an_implant_with_five_servers_is_one_incident(order, has_names):
    count = len(times(600))
    which = {
        "in turn": np.arange(count) % 5,
        "at random": np.random.default_rng(0).integers(5, size=count),
        "one after the other": 5 * np.arange(count) // count,
    }[order]
    flows = calls(HOST, np.array(SERVERS)[which], times(600))
    batches = named(flows, *(f"cdn.stranger{n}.example" for n in which)) if has_names else [flows]
    (incident,) = found(*browsing(), *batches)
    assert (sorted(incident["targets"]), incident["flows"], incident["severity"]) == (SERVERS, count, "high")
    assert len(incident["names"]) == 5 * has_names
    assert "and 4 other servers in turn" in incident["reasons"][0]


def test_a_bystander_joins_no_rotation():
    visits = calls(HOST, SERVERS[:1], START - np.array([9_000.0, 8_990, 7_000, 6_999, 3_000, 2_995]))
    assert [each["targets"] for each in found(visits, beacon(sleep=900, hours=3))] == [[SERVER]]


def test_calls_too_quick_for_a_rhythm():
    assert notable(*named(beacon(sleep=10, jitter=0.9), "c2.stranger.example")) == [("beacon", HOST, "high")]


@pytest.mark.parametrize("mean_gap", [30, 5_000])
def test_a_dozen_calls_to_a_stranger_stand_out_on_a_quiet_device(mean_gap):
    seconds = START + np.random.default_rng(0).exponential(mean_gap, 12).cumsum()
    time_queries = beacon(SERVERS, port=123, sleep=30).with_columns(protocol=pl.lit("udp"), src_bytes=76)
    assert notable(time_queries, calls(HOST, [SERVER], seconds)) == [("beacon", HOST, "medium")]


def test_each_kind_of_context_lowers_the_score_and_none_removes_the_beacon():
    flows = beacon(sleep=300)
    crowd = [calls(f"10.0.2.{n}", [SERVER], np.array([START + n])) for n in range(20)]
    stranger = score(*named(flows, "c2.stranger.example"))
    assert score(flows) > stranger > score(*named(flows, "samba.org")) > score(*named(flows, "www.google.com")) >= 1
    assert score(*named(flows, "home.duckdns.org")) > stranger
    assert score(*named(flows, "stranger.workers.dev")) == stranger
    for ordinary in (
        [flows, *crowd],
        [beacon([IN_AWS], sleep=300)],
        [beacon(sleep=300, port=993)],
        [flows.with_columns(dst_bytes=10**5)],
    ):
        assert 1 <= score(*ordinary) < score(flows) - 1


def test_a_new_destination_ranks_higher():
    late = beacon(hours=2, start=START + 2 * 86_400)
    earlier = [batch.with_columns(pl.col("time") + pl.duration(days=2)) for batch in browsing()]
    assert score(*browsing(), late) > score(*earlier, late)
    assert found(*browsing(), late)[0]["reasons"][0].endswith("first seen 2026-03-05 10:00")


def test_what_most_hosts_do_is_ordinary():
    polling = [beacon([f"198.18.{n}.1"], host=f"10.0.2.{n}", hours=2) for n in range(40)]
    assert notable(polling[0]) == [("beacon", "10.0.2.0", "high")]
    assert [host for _, host, _ in notable(*polling, beacon(port=5_678, hours=2))] == [HOST]


def test_an_outbreak_is_not_ordinary():
    infected = [beacon(host=f"10.0.2.{n}", hours=8, seed=n) for n in range(20)]
    assert len(notable(*infected)) == 20


def test_a_hosts_low_channels_are_one_incident():
    sites = ["www.google.com", "www.apple.com", "www.mozilla.org"]
    batches = [batch for n, site in enumerate(sites) for batch in named(beacon([SERVERS[n]], sleep=60 * 3**n), site)]
    (incident,) = found(*batches)
    assert (incident["severity"], incident["names"]) == ("low", sites)


def test_a_flood_is_no_beacon():
    assert [each["kind"] for each in found(calls(HOST, [SERVER], START + np.arange(9_000) / 10))] == ["flood"]


def test_clockwork_from_outside_or_within_is_no_beacon():
    assert found(beacon([HOST], host=SERVER), beacon(["10.0.0.9"])) == []


# Names


def test_a_name_comes_from_a_look_up_where_there_is_no_other():
    flows = beacon()
    (incident,) = found(flows, name_events(flows.head(1), ["c2.stranger.example"], DNS, RESOLVER))
    assert (incident["names"], incident["targets"]) == (["c2.stranger.example"], [SERVER])


def test_a_popular_name_that_was_never_looked_up_is_only_a_claim(write):
    flows = beacon()
    batches = [*browsing(), flows, name_events(flows, ["www.amazon.com"], HTTP)]
    (incident,) = found(*batches, allow=write("amazon.com"))
    assert incident["severity"] == "high"
    assert "calls it www.amazon.com, which never resolved to it" in incident["reasons"][0]


def test_a_popular_site_on_the_same_address_hides_no_beacon():
    visits = calls(HOST, [SERVER], START + np.sort(np.random.default_rng(0).uniform(0, 86_400, 5_000)))
    incident, *_ = found(*named(visits, "www.google.com"), *named(beacon(), "c2.stranger.example"))
    assert (incident["names"], incident["severity"]) == (["c2.stranger.example"], "high")


def test_through_a_proxy_the_client_is_blamed():
    inner, outer = beacon([PROXY], port=3_128), beacon(host=PROXY)
    requests = name_events(inner, ["c2.stranger.example"], HTTP).with_columns(proxied=True)
    (incident,) = found(inner, requests, *named(outer, "c2.stranger.example"))
    assert (incident["host"], incident["names"], incident["severity"]) == (HOST, ["c2.stranger.example"], "high")
    assert found(inner, requests.with_columns(proxied=False)) == []  # a home web server


def test_look_ups_alone_show_a_beacon_and_blame_the_client():
    asked = name_events(beacon(), ["c2.stranger.example"], DNS, RESOLVER)
    passed_on = name_events(beacon(host=RESOLVER), ["c2.stranger.example"], DNS, "9.9.9.9")
    local = name_events(beacon(), ["printer.local", "7.1.0.10.in-addr.arpa", "wpad"], DNS, RESOLVER)
    (incident,) = found(asked, passed_on, local)
    assert (incident["host"], incident["names"], incident["severity"]) == (HOST, ["stranger.example"], "high")


def test_requests_within_one_connection_are_calls():
    requests = name_events(beacon(hours=0.9, sleep=20, port=80), [SERVER], HTTP)
    assert notable(session(0.9, port=80), requests) == [("beacon", HOST, "medium")]


def test_other_incidents_show_names_too():
    flood = calls(HOST, [SERVER], START + np.arange(500) / 100)
    (incident,) = (each for each in found(*named(flood, "victim.example")) if each["kind"] == "flood")
    assert (incident["names"], incident["techniques"]) == (["victim.example"], ["T1498", "T1499"])


def test_a_full_history_forgets_single_visits_before_an_old_beacon(monkeypatch):
    monkeypatch.setattr(contact_times, "_MOST_ROWS", 1_000)
    monkeypatch.setitem(vars(CHANNELS), "most_rows", 500)
    later = START + 86_400 + np.sort(np.random.default_rng(0).uniform(0, 28 * 86_400, 3_000))
    visits = calls("10.0.1.9", [f"198.{19 + n // 250}.{n % 250}.9" for n in range(3_000)], later, size_noise=1)
    assert notable(beacon(hours=5), *visits.iter_slices(500)) == [("beacon", HOST, "high")]


def test_chance_makes_no_beacon_in_a_month_of_a_large_network():
    rng = np.random.default_rng(0)
    flows = calls(HOST, [SERVER], START + np.sort(rng.uniform(0, 30 * 86_400, 60_000)), size_noise=1).with_columns(
        src_ip=pl.format("10.0.{}.{}", *(pl.Series(rng.integers(20, size=60_000)) for _ in range(2))),
        dst_ip=pl.format("198.{}.{}.9", *(pl.Series(rng.integers(100, size=60_000)) for _ in range(2))),
    )
    assert (
        notable(flows, name_events(flows, flows["dst_ip"].str.replace_all(".", "-", literal=True) + ".example")) == []
    )


def test_the_order_of_batches_changes_nothing():
    batches = [*browsing(), *named(beacon(SERVERS), "c2.stranger.example"), session(10), beacon(port=81, sleep=999)]
    parts = [part for batch in batches for part in batch.iter_slices(150)]
    shuffled = [parts[index] for index in np.random.default_rng(0).permutation(len(parts))]
    assert found(*shuffled) == found(*batches) != []


def test_the_allow_list_takes_domains_and_leaves_other_channels(write):
    batches = [*named(beacon(SERVERS[:1]), "a.updates.example"), *named(beacon(), "notupdates.example")]
    assert [each["names"] for each in found(*batches, allow=write("beacon to updates.example"))] == [
        ["notupdates.example"]
    ]


# Long connections


@pytest.mark.parametrize("port", [443, 4_444])
def test_a_ten_hour_shell(port):
    (incident,) = found(*browsing(), session(10, port=port))
    assert (incident["kind"], incident["severity"] != "low") == ("long connection", True)
    assert incident["reasons"][0].startswith(f"kept a connection to {SERVER}:{port} open for 10 h, sending ")


def test_ordinary_long_connections():
    call = session(2, SERVERS[1], port=10_000).with_columns(protocol=pl.lit("udp"), dst_bytes=10**9)
    push = [session(23, SERVERS[2], port=5_228), *named(session(23, port=443), "client.wns.windows.com")]
    assert notable(*browsing(), call, *push, session(10, "10.0.0.9", port=22), session(0.9, SERVERS[3])) == []


def test_the_records_of_an_idle_connection_are_one_long_connection_and_no_beacon():
    parts = beacon(sleep=600, jitter=0, port=4_444).with_columns(src_port=50_000, state=pl.lit("partial"))
    (incident,) = found(parts)
    assert (incident["kind"], incident["flows"]) == ("long connection", 1)
    assert "open for 24 h" in incident["reasons"][0]


def test_a_long_connection_through_a_proxy_has_the_name_that_opened_it():
    tunnel, visit = session(20, PROXY, port=3_128), session(0.01, PROXY, port=3_128, start=START + 60)
    requests = name_events(pl.concat([tunnel, visit]), ["c2.stranger.example", "www.google.com"], HTTP)
    (incident,) = found(tunnel, visit, requests.with_columns(proxied=True))
    assert (incident["kind"], incident["names"]) == ("long connection", ["c2.stranger.example"])
