"""`--store`: incidents, their flows and the hosts' history, each once."""

import gzip
import logging
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from mock_receiver import MockReceiver
from polars.testing import assert_frame_equal
from simulated_office import MIDNIGHT, rng
from stored_office import ANN, BOB, HOME, IMPLANT, SERVER, UPDATER, Site, beacon, scan

import flowvane
from flowvane.errors import FlowvaneError
from flowvane.history.contacts import BY_HOST
from flowvane.history.samples import MOST_FLOWS
from flowvane.pipeline import history_writer, sampler
from flowvane.simulate import intrusion
from flowvane.simulate.events import HOUR, at_random, flows_of
from flowvane.simulate.network import simulate
from flowvane.store import inbox
from flowvane.store.database import Store, open_store
from flowvane.store.history import callers_of, contacts_of, span_of
from flowvane.store.incidents import sample_of
from flowvane.store.runs import current_runs
from flowvane.store.verdicts import judge, verdicts


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.smoke
def test_the_same_logs_again_make_no_duplicates_and_keep_the_verdicts(site):
    logs = site.logs(beacon(ANN, *IMPLANT) + scan(BOB))
    found = site.hunt(logs).incidents
    assert [each.record for each in site.stored()] == found
    assert site.path.stat().st_mode & 0o777 == 0o600
    site.do(judge, [found[0]["id"]], "attack", "reimaged")
    flows = site.flows_of(ANN)
    assert site.hunt(logs).incidents == found
    assert [each.record for each in site.stored(None)] == found
    assert [each.verdict.note for each in site.stored("attack")] == ["reimaged"]
    assert site.flows_of(ANN) == flows == flowvane.read(logs / "conn.log").filter(src_ip=ANN).height


@pytest.mark.parametrize(
    "runs", [[(0, 3)], [(0, 1), (2, 3), (1, 2)], [(0, 1), (0, 2), (0, 3)], [(0, 3), (1, 2), (0, 3)]]
)
def test_the_history_has_each_flow_once_however_the_runs_divide_the_logs(site, monkeypatch, runs):
    monkeypatch.setattr(history_writer, "_RECORDS_OF_A_LAYER", 300)
    monkeypatch.setitem(vars(BY_HOST), "page_rows", 200)
    flows = simulate(3_000, attacks=False).drop("label").filter(pl.col("src_ip").str.starts_with("10.")).sort("time")
    third = flows.height // 3 + 1
    for first, last in runs:
        flowvane.hunt(flows[first * third : last * third], home_net=HOME, store=site.path, only="flood")
    totals = {"flows": pl.len().cast(pl.Int64), "bytes_sent": pl.sum("src_bytes").cast(pl.Float64)}
    for host in flows["src_ip"].unique().sort()[:5]:
        expected = (
            flows.filter(src_ip=host).group_by(peer="dst_ip", hour=pl.col("time").dt.truncate("1h")).agg(**totals)
        )
        stored = site.do(contacts_of, host).group_by("peer", "hour").agg(pl.sum("flows", "bytes_sent"))
        assert_frame_equal(stored, expected, check_row_order=False)
    server = flows["dst_ip"].mode().min()
    expected = flows.filter(dst_ip=server).group_by(host="src_ip").agg(**totals, first_seen=pl.min("time"))
    stored = site.do(callers_of, server).group_by("host").agg(pl.sum("flows", "bytes_sent"), pl.min("first_seen"))
    assert_frame_equal(stored, expected, check_row_order=False)


def test_a_destination_is_found_by_its_address_its_name_and_its_domain(site):
    site.hunt(beacon(ANN, *IMPLANT) + beacon(BOB, "198.18.3.3", "notimplant.example"))
    for destination in (*IMPLANT, "implant.example"):
        assert set(site.do(callers_of, destination)["host"]) == {ANN}
    assert site.do(callers_of, "www.implant.example") is None
    assert set(site.do(contacts_of, ANN).filter(seen_in="conn", peer=IMPLANT[0])["name"]) == {IMPLANT[1]}


def test_a_beacon_of_two_days_is_one_incident_with_the_flows_of_both(site):
    days = [site.logs(beacon(ANN, *IMPLANT, day=day, hours=hours)) for day, hours in ((0, 12), (1, 3))]
    (first,), (second,), _ = (site.hunt(logs).incidents for logs in (*days, days[1]))
    (stored,) = site.stored()
    assert second["score"] < first["score"]
    assert stored.record == first | {"flows": first["flows"] + second["flows"], "last_seen": second["last_seen"]}


def test_a_run_that_starts_in_the_middle_of_a_scan_finds_the_stored_one(site):
    flows = flows_of(scan(BOB, ports=900))
    (whole,), (rest,) = (site.hunt([part]).incidents for part in (flows, flows[300:]))
    assert whole["id"] != rest["id"]
    assert [each.record for each in site.stored()] == [whole]
    site.do(judge, [rest["id"]], "attack")
    site.hunt(scan(BOB, day=1))
    assert site.seen() == site.seen("attack") == [("port scan", BOB)]


def test_a_sample_is_bounded_and_has_only_the_incidents_own_flows(site):
    seconds = at_random(MIDNIGHT + HOUR, HOUR, 600, rng())
    tunnel = intrusion.dns_tunnel(intrusion.SHELL_TUNNEL, ANN, ["t.tunnel.example"], seconds, rng())
    logs = site.logs(beacon(ANN, *IMPLANT) + tunnel + beacon(ANN, "198.18.5.5", "www.other.example", hours=0.02))
    site.hunt(logs)
    samples = {each.record["kind"]: site.do(sample_of, each.number) for each in site.stored()}
    calls = flowvane.read(logs / "conn.log").filter(dst_ip=IMPLANT[0])
    assert samples["beacon"].height == samples["dns tunnel"].height == MOST_FLOWS
    assert set(samples["beacon"]["flow_id"]) >= {*calls["flow_id"][:10], *calls["flow_id"][-100:]}
    assert set(samples["beacon"]["flow_id"]) <= set(calls["flow_id"])
    assert samples["dns tunnel"]["name"].str.ends_with(".tunnel.example").all()
    _, figures = site.do(inbox.details_of, site.stored(kind="beacon")[0].number)
    assert figures["calls"] == calls["time"].dt.epoch("s")[-len(figures["calls"]) :].to_list()
    assert len(figures["calls"]) >= 30


def test_an_incident_early_in_a_large_input_still_has_its_flows(site, monkeypatch):
    monkeypatch.setattr(sampler, "_RECENT_RECORDS", 10)
    early, late = (
        site.logs(beacon(ANN, IMPLANT[0]) + scan(BOB)),
        site.logs(beacon(SERVER, *UPDATER, day=1, hours=1)),
    )
    site.hunt((early, late))
    samples = {each.record["host"]: site.do(sample_of, each.number) for each in site.stored()}
    assert samples[ANN]["time"].dt.hour().n_unique() == samples[ANN].height == 8
    assert samples[BOB].height == MOST_FLOWS


def test_history_expires_by_the_logs_clock_and_verdicts_do_not(site, caplog):
    (old,) = site.hunt(beacon(ANN, *IMPLANT)).incidents
    site.do(judge, [old["id"]], "attack")
    wild = flows_of(scan(BOB, day=300))[:3]
    site.hunt([*scan(BOB, day=30), wild])
    assert site.flows_of(ANN) > 0
    site.hunt(scan(BOB, day=31))
    assert site.flows_of(ANN) == 0
    assert site.do(callers_of, IMPLANT[1]) is None
    assert [each.incident_id for each in site.do(verdicts)] == [old["id"]]
    assert site.do(sample_of, site.stored("attack")[0].number).height == MOST_FLOWS
    with caplog.at_level(logging.INFO):
        site.hunt(scan(SERVER, BOB))
    assert "some of these flows are older; see --history-days" in caplog.text


def test_a_store_remembers_how_long_it_keeps_history(site):
    site.hunt(scan(ANN), history_days=90)
    site.hunt(scan(BOB, day=80))
    first, last = site.do(span_of)
    assert last - first == timedelta(days=81)
    with pytest.raises(FlowvaneError, match="--history-days goes with --store"):
        flowvane.hunt(flows_of(scan(ANN)), history_days=5)


def test_what_is_no_store_is_refused_and_left_as_it_is(site, cli):
    log = site.logs(scan(BOB)) / "conn.log"
    other, newer, text = (site.folder / name for name in ("other.db", "newer.db", "notes.txt"))
    text.write_text("my notes\n" * 50)
    with closing(sqlite3.connect(other)) as database:
        database.execute("CREATE TABLE mine (x)")
    with open_store(newer, create=True) as store:
        store.run("PRAGMA user_version = 99")
    causes = {
        other: "is not a flowvane store",
        newer: "written by a newer",
        text: "not a database",
        log: "also an input",
    }
    for path, cause in causes.items():
        before = path.read_bytes()
        result = cli("hunt", log, "--store", path)
        assert (result.status, path.read_bytes()) == (2, before)
        assert cause in result.err


def test_a_store_may_lie_among_the_logs(site, cli):
    logs = site.logs(scan(BOB))
    for _ in range(2):
        result = cli("hunt", logs, "--store", logs / "site.db")
        assert result.status == 0
        assert "passed over" not in result.err


def test_a_run_tells_what_it_read_what_it_could_not_see_and_why_it_failed(site):
    flows = flows_of(scan(BOB))
    result = site.hunt([flows])
    (run,) = site.do(current_runs)
    assert (run.status.flows, run.status.last_flow_time) == (flows.height, flows["time"].dt.epoch("s").max())
    assert run.status.blind_spots == result.summary["blind_spots"] != []
    with pytest.raises(FlowvaneError):
        site.hunt(site.folder / "missing.log")
    assert "missing.log" in site.do(current_runs)[0].status.failure


def test_a_kill_loses_no_verdict_that_was_confirmed(site):
    ids = [each["id"] for each in site.hunt(scan(ANN) + scan(BOB, "10.0.0.6")).incidents]
    analyst = (
        "import itertools, sys, time\nfrom flowvane.store.database import open_store\n"
        "from flowvane.store.verdicts import judge\nwith open_store(sys.argv[1]) as store:\n"
        "  for n in itertools.count(): print(*judge(store, sys.argv[2:], ['attack', 'benign'][n % 2]), flush=True)"
        "; time.sleep(0.01)"
    )
    with subprocess.Popen([sys.executable, "-c", analyst, site.path, *ids], stdout=subprocess.PIPE) as process:
        confirmed = process.stdout.readline().split()
        site.hunt(beacon(ANN, *IMPLANT, hours=2))
        time.sleep(np.random.default_rng().uniform(0, 0.05))
        process.kill()
        confirmed += process.stdout.read().split()
    assert site.do(Store.value, "PRAGMA integrity_check") == "ok"
    kept = site.do(Store.column, "SELECT number FROM verdicts")
    assert set(map(int, confirmed)) <= set(kept)
    assert sorted(each.verdict.number for each in site.stored(None, kind="port scan")) == sorted(kept)[-2:]


def test_a_notice_goes_out_once_and_its_url_is_nowhere_in_the_store(site, write, cli):
    logs = site.logs(beacon(ANN, *IMPLANT))
    with MockReceiver() as receiver:
        config = write(f'notify = ["json://user:hunter2secret@{receiver.address}"]', "site.toml")
        results = [cli("hunt", logs, "--store", site.path, "--config", config) for _ in range(2)]
        assert len(receiver.messages) == 1
        assert site.stored()[0].record["id"] in receiver.messages[0]["message"]
    assert all("hunter2secret" not in each.out + each.err for each in results)
    assert b"hunter2secret" not in site.path.read_bytes()


@pytest.mark.smoke
def test_a_store_of_format_1_opens_whole_and_still_teaches(site):
    site.path.write_bytes(gzip.decompress((Path(__file__).parent / "released/store-1/site.db.gz").read_bytes()))
    stored = {each.record["host"]: each for each in site.stored(None)}
    assert {host: each.state for host, each in stored.items()} == {
        "10.0.1.1": "benign",
        "10.0.1.2": "attack",
        "10.0.1.3": "hidden",
    }
    assert stored["10.0.1.1"].verdict.note == "our updater"
    attack = stored["10.0.1.2"]
    assert site.do(sample_of, attack.number).height == attack.record["flows"]
    assert (
        site.do(contacts_of, "10.0.1.2").filter(seen_in="conn", name=IMPLANT[1])["flows"].sum()
        == attack.record["flows"]
    )
    assert set(site.do(callers_of, "implant.example")["host"]) == {"10.0.1.2"}
    later = beacon(ANN, *UPDATER) + beacon(BOB, "198.18.2.1", "sync.files.example") + beacon(SERVER, *IMPLANT)
    assert [each["host"] for each in site.hunt(later).incidents] == [SERVER]
