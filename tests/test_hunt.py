"""`hunt`, and channels with a model, through the command line and when following."""

import json
from pathlib import Path
from threading import Event

import numpy as np
import polars as pl
import pytest
from zeek_rows import START, row, tsv

import flowvane
from flowvane.incidents.hosts import ranked_hosts
from flowvane.inputs.options import ReadOptions
from flowvane.inputs.reader import Reader
from flowvane.pipeline.follow import Follower
from flowvane.pipeline.setup import DetectOptions, Setup
from flowvane.schema.names import DNS
from flowvane.simulate.channels import call_times, calls, name_events
from flowvane.simulate.logs import WRITERS, zeek_name_logs, zeek_tsv
from flowvane.simulate.network import simulate

HOST, SERVER, NAME = "10.0.1.23", "198.18.200.77", "c2.stranger.example"


def beacon(start, hours=24, host=HOST):
    return calls(host, [SERVER], call_times(start, hours, 60, 0.2, np.random.default_rng(0)))


def with_beacon(day):
    flows = beacon(day["time"].min().timestamp())
    return pl.concat([day.drop("label"), flows], how="diagonal_relaxed").sort("time"), flows


def write_logs(folder, flows, named=None):
    folder.mkdir(exist_ok=True)
    events = (
        pl.concat([name_events(named, [NAME]), name_events(named, [NAME], DNS, "10.0.0.2")])
        if named is not None
        else None
    )
    for name, text in {"conn.log": zeek_tsv(flows), **(zeek_name_logs(events) if named is not None else {})}.items():
        (folder / name).write_text(text)
    return folder


def beacons(incidents):
    return [each for each in incidents if each["kind"] == "beacon" and SERVER in each["targets"]]


def follow_to_the_end(path, state):
    records, stop = [], Event()
    stop.set()
    reader = Reader(path, ReadOptions(with_names=True))
    Follower(Setup.of(DetectOptions(20)).engine(), [path], reader, records.extend, state).run(stop)
    return records


@pytest.fixture(scope="module")
def logs(tuesday, tmp_path_factory):
    return write_logs(tmp_path_factory.mktemp("logs"), *with_beacon(tuesday))


def test_the_table_starts_with_the_hosts_and_all_outputs_agree(cli, logs, tmp_path, browse):
    result = flowvane.hunt(logs)
    table = cli("hunt", logs, "--report", tmp_path / "r.html")
    lines = table.out.splitlines()
    assert (lines[0].split(), lines[2].split()[:2]) == (["Host", "Severity", "Evidence"], [HOST, "critical"])
    assert result.hosts[0]["kinds"][:2] == ["port scan", "beacon"]
    assert f"calls {NAME}:443 every 54 s" in table.out
    assert f"{len(result.incidents)} incidents in {result.summary['flows']:,} flows and " in table.err
    assert list(map(json.loads, cli("hunt", logs, "--format", "json").out.splitlines())) == result.incidents
    for format_ in ("eve", "ecs"):
        assert NAME in cli("hunt", logs, "--format", format_).out
    assert NAME in browse(tmp_path / "r.html").text


@pytest.mark.parametrize("name", WRITERS)
def test_every_sensor_shows_the_beacon(write, name):
    flows, _ = with_beacon(simulate(3_000, attacks=False))
    first, *_ = flowvane.hunt(write(WRITERS[name](flows))).incidents
    assert (first["kind"], first["targets"], first["severity"]) == ("beacon", [SERVER], "high")


def test_an_ordinary_day_has_nothing_worth_a_look():
    assert {each["severity"] for each in flowvane.hunt(simulate(12_000, attacks=False)).incidents} <= {"low"}


def test_labels_change_nothing(tuesday):
    assert flowvane.hunt(tuesday).incidents == flowvane.hunt(tuesday.drop("label")).incidents != []


def test_it_says_once_what_it_cannot_see(cli, logs, write):
    assert cli("hunt", logs / "conn.log").err.count("no DNS, TLS or HTTP names") == 1
    assert "no DNS, TLS" not in cli("hunt", logs).err
    alone = cli("hunt", logs / "dns.log")
    assert (alone.err.count("no connections here"), "looks up stranger.example" in alone.out) == (1, True)
    short = flowvane.hunt(write(tsv([row(0), row(4_800)])))
    assert (short.incidents, any("span only 8 min" in spot for spot in short.summary["blind_spots"])) == ([], True)
    assert "need a sensor's flows" in cli("hunt", write("a,b\n1,2\n")).err


def test_a_gateway_is_compared_with_its_peers():
    def browsing(host, sites):
        seconds = START + np.sort(np.random.default_rng(sites).uniform(0, 3_000, sites))
        return calls(host, [f"198.{18 + n // 250}.{n % 250}.9" for n in range(sites)], seconds)

    office = [browsing(f"10.0.2.{n}", 100) for n in range(12)]
    alone, among_peers = (
        flowvane.hunt(pl.concat([browsing(HOST, 2_000), *peers])).incidents[0] for peers in ([], office)
    )
    assert (alone["kind"], alone["severity"], among_peers["severity"]) == ("fan-out", "medium", "low")
    assert among_peers["reasons"][-1] == "it browses as much as 10 busy hosts, so it may be a gateway"


def test_kinds_of_evidence_add_up_and_repeats_do_not():
    evidence = {
        "repeats": [("flood", 6)] * 9,
        "kinds": [("beacon", 5.5), ("spam", 5)],
        "noise": [(k, 2.4) for k in "abcd"],
    }
    incidents = [{"host": host, "kind": k, "score": s, "flows": 1} for host, own in evidence.items() for k, s in own]
    ranks = [(each["host"], each["severity"]) for each in ranked_hosts(incidents)]
    assert ranks == [("kinds", "critical"), ("repeats", "high"), ("noise", "low")]


def test_a_beacon_in_the_training_logs_is_still_reported(monday, logs, detector, tmp_path):
    flowvane.train(write_logs(tmp_path / "monday", *with_beacon(monday))).save(tmp_path / "m.fvm")
    (known,) = beacons(flowvane.detect(flowvane.load(tmp_path / "m.fvm"), logs, incidents_per_day=0.01).incidents)
    (new,) = beacons(flowvane.detect(detector, logs).incidents)
    assert (known["severity"], known["score"] < new["score"]) == ("high", True)
    assert known["reasons"][0].endswith("also in the training logs")
    assert b"stranger" not in (tmp_path / "m.fvm").read_bytes()


@pytest.mark.smoke
def test_a_released_model_finds_channels_and_takes_intel(cli, logs, write):
    model = Path(__file__).parent / "released/format-1/site.fvm"
    lines = cli("detect", model, logs, "--intel", write("stranger.example"), "--format", "json").out.splitlines()
    assert {each["kind"] for each in map(json.loads, lines) if each["names"] == [NAME]} >= {"beacon", "known bad"}


def test_a_followed_beacon_opens_within_half_an_hour_across_restarts(tmp_path):
    flows, records = beacon(START, hours=3), []
    for minutes in (8, 16, 24, 29, 180):
        so_far = flows.filter(pl.col("time").dt.epoch("s") < START + 60 * minutes)
        new = follow_to_the_end(write_logs(tmp_path / "logs", so_far, so_far), tmp_path / "state")
        records += [(minutes, each) for each in beacons(new)]
    assert records[0][0] < 30
    assert records[0][1]["status"] == "open"
    assert records[-1][1] | {"status": "close"} == flowvane.hunt(tmp_path / "logs").incidents[0]


def test_a_backlog_is_judged_only_once_its_names_are_read(tmp_path):
    flows, records = beacon(START, hours=72), []
    engine, logs = Setup.of(DetectOptions(20)).engine(), write_logs(tmp_path / "logs", flows)
    follower = Follower(engine, [logs], Reader(logs, ReadOptions(with_names=True)), records.extend, None)
    polls = iter([[flows], [name_events(flows, ["www.google.com"])], []])
    stop = Event()
    follower.feed.poll = lambda: next(polls, None) or stop.set() or []
    follower.run(stop)
    assert {each["severity"] for each in records} == {"low"}


def test_a_low_incident_in_a_backlog_is_not_lost(tmp_path):
    probe = {"src": "198.51.100.1", "dst": "10.0.0.8", "conn_state": "S0", "sent": (1, 44), "received": (0, 0)}
    later = [row(n, ts=START + 86_400 + 20 * n, dst="10.0.0.9") for n in range(3_000)]
    (tmp_path / "conn.log").write_text(tsv([*(row(n, dport=n, **probe) for n in range(1, 30)), *later]))
    records = follow_to_the_end(tmp_path / "conn.log", tmp_path / "state")
    assert [(each["kind"], each["severity"]) for each in records] == [("port scan", "low")] * 2


def test_a_beacon_that_has_stopped_closes_once(tmp_path):
    flows, statuses = beacon(START, hours=3), []
    for days in range(3):
        later = calls("10.0.1.9", ["198.51.100.1"], START + 2 * days * 86_400 + np.arange(1_200.0) * 1.001)
        flows = pl.concat([flows, later])
        statuses.append(
            [
                each["status"]
                for each in beacons(follow_to_the_end(write_logs(tmp_path / "logs", flows), tmp_path / "state"))
            ]
        )
    assert statuses == [["open"], ["close"], []]


def test_a_followed_connection_is_reported_while_it_is_open(tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    (logs / "conn.log").write_text(tsv([row(1, dst="198.51.100.1")]))
    (logs / "open_conn.log").write_text(
        tsv([row(duration=3_600 * n, conn_state="S1", dport=4_444) for n in (4, 5)], "open_conn")
    )
    (opened,) = follow_to_the_end(logs, tmp_path / "state")
    assert (opened["kind"], opened["status"], "open for 5 h" in opened["reasons"][0]) == (
        "long connection",
        "open",
        True,
    )
    (logs / "conn.log").write_text(tsv([row(1, dst="198.51.100.1"), row(duration=6 * 3_600, dport=4_444)]))
    (updated,) = follow_to_the_end(logs, tmp_path / "state")
    assert (updated["id"], updated["flows"], "open for 6 h" in updated["reasons"][0]) == (opened["id"], 1, True)
