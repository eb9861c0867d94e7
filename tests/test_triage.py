"""What makes the list: the ceiling, crowds, critical hosts, `novel`, and the options that narrow it."""

import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import polars as pl
import pytest
from simulated_office import HOST, MIDNIGHT, NOON, OTHERS, STRANGER, day, engine_of, incidents_in, model, notable, rng
from test_intrusions import ATTACKS, UNKNOWN_SSH, over, retries, upload

import flowvane
from flowvane.incidents.lifecycle import Lifecycle
from flowvane.pipeline.assessor import Assessor
from flowvane.pipeline.config_file import default_settings, read_config
from flowvane.simulate import intrusion, routine
from flowvane.simulate.events import HOUR, connect, flows_of, named
from flowvane.simulate.flows import Traffic
from flowvane.simulate.logs import zeek_tsv
from flowvane.simulate.network import DAY
from flowvane.simulate.routine import BUILD_SERVER, FILE_SERVER, WEB_SERVER
from flowvane.wording import size

ODD = Traffic(4_444, None, 900, 9e5, 300, 0.1, protocol="udp")
SCAN = intrusion.port_scan(HOST, FILE_SERVER, over(50, 100), rng())


def odd(host=HOST, server=STRANGER, port=4_444, start=NOON):
    return connect(replace(ODD, port=port), over(600, 5, start), host, server, rng())


def odd_days(days):
    return [
        odd(OTHERS[n + 6 * number], f"198.18.{number}.{n}", port=5_000 + n, start=NOON + DAY * number + 3_000 * n)
        for number in range(days)
        for n in range(6)
    ]


@cache
def plain_model():
    """Without the backups, which make large flows usual."""
    return flowvane.train(pl.concat(day(number)[0] for number in range(3)))


def detect(events, **options):
    return flowvane.detect(plain_model(), flows_of(events), **options)


def kinds(incidents):
    return [each["kind"] for each in incidents]


@pytest.mark.parametrize(("per_day", "days", "low"), [(3, 1, 3), (3, 2, 6), (1, 1, 1), (0.5, 4, 2), (100, 1, 6)])
def test_the_ceiling_limits_only_low_incidents(per_day, days, low):
    result = detect(odd_days(days) + SCAN, incidents_per_day=per_day)
    assert kinds(result.incidents) == ["port scan", *["novel"] * low]
    assert result.summary["over_ceiling"] == result.summary["below_threshold"] == 6 * days - low


def test_the_ceiling_keeps_the_worst_and_is_no_quota():
    everything = detect(odd_days(1), incidents_per_day=100).incidents
    assert detect(odd_days(1)).incidents == everything[:3]
    assert detect(day()[:1], incidents_per_day=100).summary["alerts"] > 0
    assert "novel" not in kinds(detect(day()[:1], incidents_per_day=100).incidents)


def followed(events, batch_rows=500, **options):
    engine, lifecycle, records = engine_of(plain_model(), **options), Lifecycle(), []
    assessor = Assessor(engine)
    for batch in flows_of(events).iter_slices(batch_rows):
        engine.process(batch)
        lifecycle.note_times(batch)
        is_assessed = assessor.assess_if_due(lifecycle.clock, flush=False, end=False)
        records += lifecycle.due(engine.triage(), engine.correlator, engine.ceiling, is_assessed=is_assessed)
    engine.assess()
    return records + lifecycle.due(engine.triage(), engine.correlator, engine.ceiling, end=True)


def test_a_follower_opens_no_more_low_incidents_than_the_ceiling():
    records = followed(odd_days(2), batch_rows=10, incidents_per_day=2)
    assert (
        sorted(each["first_seen"][:10] for each in records if each["status"] == "open")
        == ["2026-01-08"] * 2 + ["2026-01-09"] * 2
    )


def test_a_follower_opens_an_outage_and_not_its_retries():
    around_noon = pl.col("time").dt.epoch("s").is_between(NOON - HOUR, NOON + HOUR)
    records = followed(
        [part.filter(around_noon) for part in routine.internet_outage(day()[:1], NOON, 600, rng()) + retries()]
    )
    assert {each["kind"] for each in records} - {"stray probes"} == {"outage"}


def guessers(count):
    sources = [f"198.18.1.{n}" for n in range(count)]
    times = [over(600, 100, MIDNIGHT + 3 * HOUR * n) for n in range(count)]
    return [
        connect(intrusion.SSH_GUESS, at, source, WEB_SERVER, rng()) for at, source in zip(times, sources, strict=True)
    ]


def test_outsiders_that_do_the_same_are_one_medium_incident():
    assert notable(detect(guessers(2)).incidents) == [("password guessing", f"198.18.1.{n}", "medium") for n in (0, 1)]
    (crowd,) = detect(guessers(5)).incidents
    assert (crowd["host"], len(crowd["hosts"]), crowd["flows"], crowd["severity"]) == ("various", 5, 500, "medium")
    last_records = {each["id"]: each for each in followed(guessers(5), batch_rows=100)}
    assert last_records[crowd["id"]] == crowd
    assert len(last_records) == 3


def test_several_kinds_of_evidence_make_the_worst_incident_critical():
    result = detect(day()[:1] + ATTACKS["5 GB in one flow"][2] + ATTACKS["one desktop"][2])
    assert notable(result.incidents) == [("exfiltration", HOST, "critical"), ("lateral movement", HOST, "medium")]
    assert result.incidents[0]["score"] == result.hosts[0]["score"]
    assert result.incidents[0]["reasons"][-1] == "this host also has incidents of other kinds: lateral movement"


def test_novel_keeps_unrelated_flows_apart_and_says_what_is_true_of_training():
    large = connect(Traffic(445, "smb", 20, 5e7, 1e6, 0), NOON, HOST, FILE_SERVER, rng())
    incidents = {each["ports"][0]: each for each in detect([odd(), large]).incidents}
    assert {port: (each["kind"], each["targets"], each["flows"]) for port, each in incidents.items()} == {
        4_444: ("novel", [STRANGER], 5),
        445: ("novel", [FILE_SERVER], 1),
    }
    assert incidents[4_444]["reasons"][0].endswith("; training had no outbound flow on port 4444/udp")
    largest = flows_of([day(n)[0] for n in range(3)]).filter(dst_port=445)["src_bytes"].max()
    assert incidents[445]["reasons"][0].endswith(f"; no internal flow there in training sent over {size(largest)}")


@pytest.mark.parametrize("rule", ["", "exfiltration", f"to {STRANGER}", "to stranger.example"])
def test_a_flow_that_an_incident_or_a_rule_covers_does_not_come_back_as_novel(rule, write):
    events = day()[:1] + upload([NOON], 5e9, name="a.stranger.example")
    assert "novel" in kinds(incidents_in(events, plain_model(), only="novel"))
    expected = ["stray probes"] if rule else ["exfiltration", "stray probes"]
    assert kinds(incidents_in(events, plain_model(), allow=write(rule))) == expected


def test_a_domain_on_the_allow_list_covers_odd_flows(write):
    events = day()[:1] + named(odd().with_columns(service=pl.lit("quic")), "a.stranger.example", rng())
    assert "novel" in kinds(incidents_in(events, plain_model(), allow=write("to other.example")))
    assert "novel" not in kinds(incidents_in(events, plain_model(), allow=write("to stranger.example")))


def test_an_allowed_move_begins_no_chain(write):
    (incident,) = notable(incidents_in(day() + ATTACKS["a chain"][2], model(), allow=write(f"{HOST} lateral movement")))
    assert incident[:2] == ("lateral movement", OTHERS[5])


@pytest.fixture
def hunt(cli, write):
    events = (
        SCAN
        + upload([NOON], 3e8, OTHERS[0])
        + intrusion.guessing(UNKNOWN_SSH, OTHERS[1], [BUILD_SERVER], over(3_000, 80), rng())
    )
    log = write(zeek_tsv(flows_of(events)), "conn.log")

    def run(*options, config=None):
        options += ("--config", write(config, "site.toml")) if config is not None else ()
        result = cli("hunt", log, "--format", "json", *options)
        return [json.loads(line)["kind"] for line in result.out.splitlines()] if result.status == 0 else result.err

    return run


def test_only_and_min_severity(hunt):
    assert hunt() == hunt("--only", "Port_Scan,exfiltration") == ["port scan", "exfiltration"]
    assert hunt("--only", "exfiltration") == ["exfiltration"]
    assert hunt("--min-severity", "HIGH") == ["port scan"]
    assert "'exfil', which is no kind; choose from" in hunt("--only", "exfil")
    assert "'novel', which needs a model" in hunt("--only", "novel")
    assert "'known bad', which needs --intel" in hunt("--only", "known bad")
    assert "choose from low, medium, high, critical" in hunt("--min-severity", "severe")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("", ["port scan", "exfiltration"]),
        ("[exfiltration]\nmegabytes = 5_000", ["port scan"]),
        ('\ufeff["Port Scan"]\r\nper-minute = 100\r\nper_hour = 100', ["exfiltration"]),
        ("[port_scan]\nmin_score = 7", ["exfiltration"]),
        ("[ports]\nssh = [40022]", ["port scan", "exfiltration", "password guessing"]),
        (f'home_networks = ["10.0.0.0/8", "{STRANGER}"]', ["port scan"]),
    ],
)
def test_the_config_file_changes_what_is_found(hunt, config, expected):
    assert hunt(config=config) == expected


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("home = []", "site.toml: unknown key 'home'; the keys are home_networks, notify, ports, address_scan"),
        ("[flood]\nper_second = 3", "unknown key 'per_second' in [flood]; the keys are min_score, per_minute"),
        ("[ports]\ngopher = 70", "unknown key 'gopher' in [ports]"),
        ("[ports]\nssh = [70000]", "ssh in [ports] has 70000"),
        ("[beacon]\ncalls = true", "calls in [beacon] is True; give a number"),
        ("[beacon]\ncalls = 0", "calls in [beacon] is 0"),
        ("beacon = 3", "'beacon' must be a section"),
        ("[port_scan]\n[port-scan]", "'port-scan' is given twice"),
        ('home_networks = "10.0.0.300"', "10.0.0.300"),
        ("[flood", "not TOML"),
    ],
)
def test_a_bad_config_file_is_refused_by_name(hunt, config, message):
    assert message in hunt(config=config)


def test_the_docs_give_every_setting_with_its_default(write):
    (text,) = re.findall(
        r"```toml\n(.*?)```", (Path(__file__).parent.parent / "docs/config.md").read_text(), re.DOTALL
    )[1:]
    defaults = {name: {key: value for key, value in own.items() if value} for name, own in default_settings().items()}
    assert read_config(write(text)).settings == {name: own for name, own in defaults.items() if own}


def test_with_only_the_ceiling_hides_no_host():
    events = [odd().with_columns(src_ip=pl.lit(pc), dst_port=4_444 + n) for n, pc in enumerate(OTHERS[:3])]
    assert len(detect(events, incidents_per_day=1).hosts) == 1
    assert len(detect(events, incidents_per_day=1, only="novel").hosts) == 3
