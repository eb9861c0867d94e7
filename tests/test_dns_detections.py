"""DNS tunnels and generated domains, each beside its harmless look-alikes."""

from string import ascii_lowercase
from threading import Event

import numpy as np
import polars as pl
import pytest
from zeek_rows import START

import flowvane
from flowvane.detections.dns_tunnel import SUBDOMAINS, DnsTunnel
from flowvane.detections.generated_domains import DOMAINS, GeneratedDomains
from flowvane.detections.interface import Context
from flowvane.inputs.options import ReadOptions
from flowvane.inputs.reader import Reader
from flowvane.pipeline.follow import Follower
from flowvane.pipeline.setup import DetectOptions, Setup
from flowvane.simulate.channels import call_times, calls, name_events
from flowvane.simulate.dns import RESOLVER, generated_names, lookups, random_labels, tunnel_names
from flowvane.simulate.logs import zeek_name_logs, zeek_tsv

TUNNEL, GENERATED = KINDS = ("dns tunnel", "generated domains")
HOST, UPSTREAM, DOMAIN = "10.0.1.20", "9.9.9.9", "stranger.example"
TEN_DOMAINS = [f"stranger{n}.example" for n in range(10)]
WORDS = ["amber", "boat", "cedar", "dune", "eagle", "fable", "garden", "hollow", "idea", "lemon", "meadow", "note"]
HOUR, DAY = 3_600, 86_400
DENIED = {"response_code": "NXDOMAIN"}


def rng(seed=0):
    return np.random.default_rng(seed)


def asked(names, seconds=10 * HOUR, start=START, host=HOST, **how):
    return lookups(host, names, start + np.sort(rng().uniform(0, seconds, len(names))), **how)


def tunnel(domains=(DOMAIN,), hours=2, sleep=60, length=30, start=START, host=HOST, seed=0, **how):
    seconds = call_times(start, hours, sleep, 0.3, rng(seed))
    return lookups(host, tunnel_names(len(seconds), domains, rng(seed), length), seconds, **how)


def infection(seconds=300, words=(), ending="net", seed=0, **how):
    return asked(generated_names(50, rng(seed), words, ending), seconds, **(DENIED | how))


def hashed(count, domain, length=32, seed=0):
    return [f"{label}.{domain}" for label in random_labels(count, length, rng(seed), "0123456789abcdef")]


def sites(count, seed=1):
    return generated_names(count, rng(seed), WORDS, "com")


def browsing(start=START, seed=1):
    names = sites(110, seed)
    return [
        asked(names[:100] + hashed(100, "cloudfront.net", 14), start=start),
        asked(names[100:], start=start, **DENIED),
    ]


def forwarded(events):
    return events.with_columns(src_ip=pl.lit(RESOLVER), dst_ip=pl.lit(UPSTREAM))


def engine_after(*batches, allow=None):
    engine = Setup.of(DetectOptions(20, allow), home_net="10.0.0.0/8").engine()
    for batch in batches:
        engine.process(batch)
    return engine


def of_dns(incidents):
    return [each for each in incidents if each["kind"] in KINDS]


def found(*batches, allow=None):
    return of_dns(engine_after(*batches, allow=allow).incidents())


# Tunnels


def test_a_tunnel_is_told_as_an_analyst_would_tell_it():
    (incident,) = found(*browsing(), tunnel(hours=0.5, sleep=1, length=100, query_type="NULL"))
    assert incident["reasons"] == [
        f"sent 214 kB in about 2,100 different names under {DOMAIN} in 30 min, mostly NULL queries; "
        "a little-known domain; no other host uses it"
    ]
    assert (incident["kind"], incident["severity"], incident["names"]) == (TUNNEL, "high", [DOMAIN])


TUNNELS = {
    "a query a minute": tunnel(),
    "short labels": tunnel(length=8),
    "a counter": asked([f"a{n}.{DOMAIN}" for n in range(1_000, 2_000)], 600),
    "no answers": tunnel(response_code=None),
    "every name denied": tunnel(**DENIED),
    "dynamic DNS": tunnel(["stranger.duckdns.org"]),
    "a private suffix": tunnel(["stranger.eu.org"]),
    "in the top million": tunnel(["t.samba.org"]),
    "a popular domain and an odd type": tunnel(["t.google.com"], query_type="NULL"),
    "across midnight": tunnel(hours=0.6, start=START // DAY * DAY - 0.3 * HOUR),
    "beside a name that it polls": pl.concat([tunnel(), asked([f"0a1b2c3d.{DOMAIN}"] * 3_000)]),
}


@pytest.mark.parametrize("shape", TUNNELS)
def test_a_tunnel_of_any_shape(shape):
    (incident,) = found(TUNNELS[shape])
    assert (incident["kind"], incident["host"], incident["severity"] != "low") == (TUNNEL, HOST, True)


@pytest.mark.parametrize("sleep", [60, 0.1])
def test_a_tunnel_over_ten_domains_is_one_incident_without_bystanders(sleep):
    page = asked(hashed(20, "bystander.example"), 5)
    (incident,) = found(page, tunnel(TEN_DOMAINS, sleep=sleep, hours=sleep / 30, start=START + 60))
    assert sorted(incident["names"]) == TEN_DOMAINS
    assert "and 9 other domains" in incident["reasons"][0]


def test_an_outbreak_of_tunnels_is_not_ordinary():
    assert len(found(*(tunnel(hours=8, host=f"10.0.2.{n}", seed=n) for n in range(12)))) == 12


def visited(names):
    flows = calls(HOST, ["198.18.0.7"], START + 30.0 * np.arange(len(names)))
    return [flows, name_events(flows, names), lookups(HOST, names, START + 30.0 * np.arange(len(names)))]


def reputation(domain):
    return [asked(hashed(900, domain), **DENIED), asked(hashed(9, domain, seed=1), answer="127.0.0.2")]


ADDRESSES = [".".join(map(str, each)) for each in rng().integers(1, 255, (900, 4))]
PROBES = random_labels(200, 11, rng(), ascii_lowercase)
PAGE_TIMES = rng().uniform(0, 5 * HOUR, 60)
DEAD = sorted(set(sites(300)))
HARMLESS = {
    "browsing": browsing(),
    "a popular CDN": [asked(hashed(3_000, "googlevideo.com"))],
    "a known CDN": [asked(hashed(600, "samba.org", 16))],
    "a little-known CDN that is then visited": visited(hashed(300, DOMAIN)),
    "a little-known service that everybody uses": [
        pl.concat(asked(hashed(200, DOMAIN, seed=n), host=f"10.0.2.{n}") for n in range(40))
    ],
    "pages with hashed names, each opened twice": [
        pl.concat(
            asked(hashed(12, f"site{n % 30}.example", seed=n), 5, START + second) for n, second in enumerate(PAGE_TIMES)
        )
    ],
    "a popular antivirus": [tunnel(["s.sophosxl.net"], length=120, query_type="TXT")],
    "a little-known antivirus": reputation(DOMAIN),
    "a blocklist of addresses": [asked([f"{each}.bl.{DOMAIN}" for each in ADDRESSES], query_type="TXT")],
    "a blocklist of domains": [asked([f"{each}.bl.{DOMAIN}" for each in sites(900)], **DENIED)],
    "reverse names": [asked([f"{each}.in-addr.arpa" for each in ADDRESSES], **DENIED)],
    "an inventory": [asked(hashed(900, DOMAIN, 10), 600, answer="10.0.3.3")],
    "monitoring": [asked(hashed(200, DOMAIN) * 20)],
    "browsers' probes": [
        asked([probe + suffix for probe in PROBES for suffix in ("", ".router", f".{DOMAIN}")], **DENIED)
    ],
    "a mail server": [asked(DEAD, query_type=sort, **DENIED) for sort in ("MX", "TXT", "A")],
    "a crawler": [asked(DEAD[:70], 600, **DENIED), asked(DEAD[70:], 600)],
    "a resolver that fails": [infection(response_code="SERVFAIL")],
    "a resolver that is silent": [infection(response_code=None)],
    "a resolver that denies everything": [
        asked([*DEAD[:20], *(f"google.{ending}" for ending in ("com", "de", "fr", "it", "es", "nl"))], 600, **DENIED)
    ],
    "one dead domain, again and again": [asked(generated_names(1, rng()) * 900, **DENIED)],
    "a month of a few failures and hashed names a day": [
        pl.concat(batch for day in range(30) for batch in browsing(START + day * DAY, seed=day)),
        asked(hashed(900, DOMAIN), 30 * DAY),
    ],
}


@pytest.mark.parametrize("traffic", HARMLESS)
def test_look_alikes_are_no_incident(traffic):
    assert found(*HARMLESS[traffic]) == []


# Generated domains


def test_generated_domains_are_told_with_the_one_that_resolved():
    failing = infection()
    (incident,) = found(*browsing(), failing, asked(["xkqzjwvbtrpd.net"], 300))
    assert incident["reasons"] == [
        f"looked up about 50 different domains that do not exist in 5 min, such as {', '.join(incident['names'][:3])}",
        "random-looking domains that did resolve may be its servers: xkqzjwvbtrpd.net",
    ]
    assert (incident["kind"], incident["severity"], incident["techniques"]) == (GENERATED, "high", ["T1568.002"])
    assert set(incident["names"]) <= set(failing["name"])


def test_generated_domains_with_a_search_suffix_are_no_tunnel():
    names = [f"{label}.ru" for label in random_labels(200, 24, rng())]
    retries = [f"{name}.{DOMAIN}" for name in names]
    assert [each["kind"] for each in found(asked(names + retries, 600, **DENIED))] == [GENERATED]


INFECTIONS = {
    "over twelve hours": infection(12 * HOUR),
    "of words": infection(words=WORDS),
    "of words, over twelve hours": infection(12 * HOUR, WORDS),
    "under dynamic DNS": infection(ending="ddns.net"),
    "under another root": infection(ending="bit"),
    "thousands": asked(generated_names(5_000, rng()), 2 * DAY, **DENIED),
}


@pytest.mark.parametrize("shape", INFECTIONS)
def test_generated_domains_of_any_shape(shape):
    (incident,) = found(*browsing(), INFECTIONS[shape])
    assert (incident["kind"], incident["host"], incident["severity"] != "low") == (GENERATED, HOST, True)


# Both

ATTACKS = {TUNNEL: tunnel, GENERATED: infection}
DETECTIONS = {TUNNEL: DnsTunnel, GENERATED: GeneratedDomains}


@pytest.mark.parametrize("kind", KINDS)
def test_the_client_is_blamed_and_not_its_resolver(kind):
    events = ATTACKS[kind]()
    engine = engine_after(forwarded(events), events)
    (incident,) = of_dns(engine.incidents())
    assert (incident["host"], incident["targets"], incident["flows"] <= events.height) == (
        HOST,
        [RESOLVER, UPSTREAM],
        True,
    )
    assert incident["direction"] == "outbound"
    assert DETECTIONS[kind](Context()).assess(engine.history)["hosts"][0].to_list() == [HOST, RESOLVER]


@pytest.mark.parametrize("kind", KINDS)
def test_days_in_a_row_are_one_incident_and_a_later_episode_is_another(kind):
    days = [ATTACKS[kind](start=START + day * DAY, seed=day) for day in (0, 1, 4, 40)]
    (first,), both = found(days[0]), found(*days)
    assert len(both) == 2
    assert first["id"] in {each["id"] for each in both}


def test_a_growing_infection_keeps_its_id():
    events = infection(words=WORDS)
    assert found(events.head(22))[0]["id"] == found(events)[0]["id"]


@pytest.mark.parametrize(("kind", "setting"), [(TUNNEL, "names_per_day"), (GENERATED, "failed_domains")])
def test_a_setting_moves_the_threshold(kind, setting):
    detection = DETECTIONS[kind](Context(settings={kind: {setting: 1_000}}))
    assert detection.assess(engine_after(ATTACKS[kind]()).history) is None


def test_the_allow_list_takes_a_tunnels_domain(write):
    assert found(tunnel(), allow=write(f"dns tunnel to {DOMAIN}")) == []


def test_batching_and_order_change_nothing():
    batches = [*browsing(), tunnel(TEN_DOMAINS, hours=20), infection(12 * HOUR)]
    events = pl.concat([*batches, *map(forwarded, batches)])
    at_once = found(events)
    assert found(*events.sample(fraction=1, shuffle=True, seed=0).iter_slices(400)) == at_once
    assert sorted(each["kind"] for each in at_once) == list(KINDS)


def test_full_tables_keep_an_old_case_and_let_a_new_one_grow(monkeypatch):
    for table in (SUBDOMAINS, DOMAINS):
        monkeypatch.setitem(vars(table), "most_rows", 1_000)
    names = [f"static-images.{site}" for site in sites(3_000)]
    hosts = pl.Series([f"10.0.{2 + n % 9}.{n % 250}" for n in range(3_000)])
    crowd = asked(names, 9 * DAY, START + DAY).with_columns(src_ip=hosts)
    later = pl.concat(attack(start=START + 10 * DAY, seed=1) for attack in ATTACKS.values())
    assert len(found(tunnel(), infection(), *crowd.iter_slices(1_000), *later.iter_slices(40))) == 4


def test_evidence_adds_up_across_a_restart(tmp_path):
    events = pl.concat([tunnel(hours=0.6), asked(DEAD[:24], 0.6 * HOUR, **DENIED)]).sort("time")
    log, lines = tmp_path / "dns.log", zeek_name_logs(events)["dns.log"].splitlines(keepends=True)
    lines = [line for line in lines if not line.startswith("#close")]

    def followed(more_lines):
        with log.open("a") as file:
            file.writelines(more_lines)
        records, stop = [], Event()
        stop.set()
        reader = Reader(log, ReadOptions(with_names=True))
        Follower(
            Setup.of(DetectOptions(20), home_net="10.0.0.0/8").engine(),
            [log],
            reader,
            records.extend,
            tmp_path / "state",
        ).run(stop)
        return sorted((each["kind"], each["status"]) for each in of_dns(records))

    half = len(lines) - events.height // 2
    assert followed(lines[:half]) == []
    assert followed(lines[half:]) == [(TUNNEL, "open"), (GENERATED, "open")]


def test_a_model_that_was_trained_on_them_still_reports_them(tuesday, tmp_path):
    start = tuesday["time"].min().timestamp()
    events = pl.concat(attack(start=start) for attack in ATTACKS.values())
    (tmp_path / "conn.log").write_text(zeek_tsv(tuesday.drop("label").head(3_000)))
    (tmp_path / "dns.log").write_text(zeek_name_logs(events)["dns.log"])
    incidents = {each["kind"]: each for each in of_dns(flowvane.detect(flowvane.train(tmp_path), tmp_path).incidents)}
    assert sorted(incidents) == list(KINDS)
    assert incidents[TUNNEL]["reasons"][0].endswith("also in the training logs")
