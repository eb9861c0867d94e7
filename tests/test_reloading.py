"""A follower with a store, and files that change under it."""

import signal
import subprocess
import sys
from types import SimpleNamespace

import polars as pl
import pytest
from following import append
from mock_receiver import MockReceiver
from stored_office import ANN, BOB, EVE, HOME, IMPLANT, SERVER, UPDATER, Site, beacon, scan
from test_live import wait_for

import flowvane
from flowvane.detections.registry import kind_names
from flowvane.pipeline import assessor, follow, pacing, reloader
from flowvane.simulate.events import flows_of
from flowvane.simulate.logs import zeek_tsv
from flowvane.simulate.network import simulate
from flowvane.store import layers
from flowvane.store.database import Store
from flowvane.store.incidents import sample_of
from flowvane.store.rules import add_rule
from flowvane.store.runs import current_runs
from flowvane.store.verdicts import judge


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(reloader, "_LOOK_SECONDS", 0.02)
    monkeypatch.setattr(assessor, "_SECONDS", 0.1)
    monkeypatch.setattr(follow, "_REPORT_SECONDS", 0.05)
    monkeypatch.setattr(pacing, "_LONGEST_WAIT_SECONDS", 0.05)
    site = Site(tmp_path)
    site.log = tmp_path / "conn.log"
    site.write = lambda events: append(site.log, zeek_tsv(flows_of(events)).encode())
    return site


def open_ones(live):
    latest = {record["id"]: record for record in live.records}
    return sorted((each["kind"], each["host"]) for each in latest.values() if each["status"] != "close")


def test_a_rule_and_a_verdict_reach_a_running_follower(site):
    site.write(beacon(ANN, UPDATER[0]) + beacon(BOB, UPDATER[0]) + scan(EVE))
    with site.following(site.folder) as live:
        wait_for(lambda: site.seen() == open_ones(live) == [("beacon", ANN), ("beacon", BOB), ("port scan", EVE)])
        assert all(site.do(sample_of, each.number).height for each in site.stored())
        site.do(judge, [site.stored(host=ANN)[0].record["id"]], "benign")
        site.do(add_rule, f"port scan from {EVE}", kind_names())
        wait_for(lambda: open_ones(live) == [])
        site.write(beacon(EVE, UPDATER[0]) + scan(EVE, "10.0.0.9") + beacon(ANN, IMPLANT[0], sleep=200))
        wait_for(lambda: open_ones(live) == [("beacon", ANN)])
    assert [each.record["targets"] for each in site.stored()] == [[IMPLANT[0]]]
    assert ("beacon", EVE) in site.seen("hidden")
    assert live.follower.feed.skipped == 0


def test_changed_files_are_read_again_and_a_broken_one_leaves_the_old_in_force(site, write, caplog):
    allow, config, intel = write(f"port scan {EVE}", "allow.txt"), write("", "site.toml"), write("1.1.1.9", "bad.txt")
    site.write(beacon(ANN, UPDATER[0]) + scan(BOB))
    with MockReceiver() as receiver, site.following(site.log, allow=allow, config=config, intel=intel) as live:
        wait_for(lambda: open_ones(live) == [("beacon", ANN), ("port scan", BOB)])
        allow.write_text("port scan nonsense")
        wait_for(lambda: live.problems)
        config.write_text(f'notify = "{receiver.url}"\n[beacon]\nmin_score = 50')
        wait_for(lambda: open_ones(live) == [("port scan", BOB)])
        assert "the old allow-list stays in force" in caplog.text
        assert "allow.txt, line 1: 'nonsense'" in caplog.text

        intel.write_text(IMPLANT[0])
        wait_for(lambda: IMPLANT[0] in live.follower.job.setup.intel.entries["indicator"])
        site.write(scan(EVE) + beacon(SERVER, IMPLANT[0], hours=0.01))
        wait_for(lambda: open_ones(live) == [("known bad", SERVER), ("port scan", BOB)])
        wait_for(lambda: any("known bad" in title for title in receiver.titles))

        allow.write_text(BOB)
        intel.write_text("1.1.1.9")
        wait_for(lambda: open_ones(live) == [] and not live.problems)
        config.unlink()
        wait_for(lambda: live.problems)
    assert "site.toml" in site.do(current_runs)[0].status.problems[0]
    assert ("port scan", BOB) in site.seen("hidden")


def test_a_new_model_takes_over_and_open_incidents_go_on(site, monday):
    model, ordinary = site.folder / "site.fvm", simulate(2_000, attacks=False).drop("label")
    flowvane.train(ordinary, false_alarms=0.05).save(model)
    scanning = flows_of(scan(BOB, ports=900))
    site.write([simulate(500, 3, attacks=False).drop("label"), scanning[:500]])
    with site.following(site.log, model) as live:
        engine = live.follower.engine
        wait_for(lambda: ("port scan", BOB) in open_ones(live))
        first = engine.model
        for cause, unfit in {
            "site.fvm": lambda: model.write_bytes(b"half a model"),
            "knows no hosts": lambda: flowvane.train(ordinary.select("duration", "src_bytes")).save(model),
            "colour": lambda: flowvane.train(
                ordinary.with_columns(colour=pl.col("src_bytes") % 7), features="colour,duration"
            ).save(model),
        }.items():
            unfit()
            wait_for(lambda cause=cause: cause in live.problems.get("model", ""))
        assert engine.model is first
        flowvane.train(monday, drop="duration", epochs=2).save(model)
        wait_for(lambda: engine.model is not first)
        site.write([scanning[500:], simulate(500, 3, attacks=False).drop("label")])
        wait_for(lambda: live.follower.flows >= 1_900)
    (stored,) = site.stored(host=BOB, kind="port scan")
    assert stored.record["flows"] > 850


def test_a_followers_history_stays_in_few_layers(site, monkeypatch):
    monkeypatch.setattr(follow, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(follow, "_HISTORY_SECONDS", 0)
    monkeypatch.setattr(follow, "_WORK_PER_SAVE", 0)
    monkeypatch.setattr(follow, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(layers, "_LAYERS_MERGED_AT_ONCE", 3)
    # Shuffled, so that each part's times lie among those of the others.
    flows = flows_of(beacon(ANN, IMPLANT[0], hours=1)).sample(fraction=1, shuffle=True, seed=0)
    with site.following(site.log, only="flood") as live:
        for part in flows.iter_slices(10):
            before = live.follower.flows
            site.write([part])
            wait_for(lambda before=before: live.follower.flows > before)
    assert site.flows_of(ANN) == flows.height
    assert site.do(Store.value, "SELECT count(*) FROM layers WHERE ledger = 'hosts'") < 3


def test_what_was_stored_after_the_last_checkpoint_does_not_count_twice(site):
    state, flows = site.folder / "site.state", flows_of(beacon(ANN, IMPLANT[0], hours=1))
    site.write([flows[:20]])
    with site.following(site.log, state=state, only="flood") as live:
        wait_for(lambda: live.follower.flows == 20)
    checkpoint = state.read_bytes()
    site.write([flows[20:]])
    for _ in range(2):
        state.write_bytes(checkpoint)
        with site.following(site.log, state=state, only="flood") as live:
            wait_for(lambda live=live: live.follower.flows == flows.height - 20)
        assert site.flows_of(ANN) == flows.height


def test_sighup_reads_the_files_again_and_a_restart_after_a_kill_notifies_nobody(site, write):
    site.write(beacon(ANN, IMPLANT[0]))
    with MockReceiver() as receiver:
        options = ["--store", site.path, "--notify", receiver.url, "--allow", write(EVE, "allow.txt")]
        command = [sys.executable, "-m", "flowvane", "hunt", site.log, "--follow", "--home-net", HOME, *options]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            try:
                receiver.wait_for(1, seconds=60)
                process.send_signal(signal.SIGHUP)
                assert any("read the allow-list again" in line for line in process.stderr)
                wait_for(lambda: not site.do(Store.value, "SELECT count(*) FROM notice_queue"))
            finally:
                process.kill()
        with site.following(site.log, notify=receiver.url) as live:
            wait_for(lambda: open_ones(live) == [("beacon", ANN)])
        assert len(receiver.messages) == 1
    assert site.seen(None) == [("beacon", ANN)]


def test_a_follower_waits_only_after_steady_work_and_never_while_incidents_open(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.used, now=1_000.0, used=0.0)
    monkeypatch.setattr(pacing, "time", clock)
    pacer, looks = pacing.Pacer(), []
    for _ in range(3_000):
        clock.now += 0.1
        if pacer.is_due:
            with pacer.working():
                clock.used += 0.04
            looks.append(clock.now)
    assert looks[9] == pytest.approx(1_001)
    assert clock.used < 0.025 * 300
    with pacer.working():
        clock.used += 60
    assert not pacer.is_due
    pacer.be_alert()
    assert pacer.is_due
