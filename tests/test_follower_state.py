"""The follower's state file, scratch files and metrics."""

import gzip
import json
import shutil
import tempfile
from pathlib import Path
from threading import Event

import polars as pl
import pytest
from following import FLOWS, append

import flowvane
from flowvane.files import atomic
from flowvane.outputs.prometheus import Metrics
from flowvane.pipeline.follow import Follower
from flowvane.pipeline.setup import DetectOptions, Setup
from flowvane.pipeline.state_file import claimed
from flowvane.scratch import own_temp_folder
from flowvane.simulate.logs import zeek_tsv

RELEASED = Path(__file__).parent / "released"
SEVERITIES = ("low", "medium", "high", "critical")


def follow_to_the_end(detector, log, state):
    records, stop = [], Event()
    stop.set()
    follower = Follower(
        Setup.of(DetectOptions(20), detector).engine(), [log], detector.reader(log), records.extend, state
    )
    follower.run(stop)
    return follower, records


def counts(metrics):
    return [metrics.registry.get_sample_value("flowvane_incidents_total", {"severity": name}) for name in SEVERITIES]


@pytest.mark.smoke
def test_a_state_file_of_format_2_goes_on_in_mid_log_and_becomes_private(write, tmp_path):
    log = write(gzip.decompress((RELEASED / "format-1/conn.log.gz").read_bytes()), "conn.log")
    state = Path(shutil.copy(RELEASED / "format-2/site.state", tmp_path))
    state.chmod(0o644)
    detector = flowvane.load(RELEASED / "format-1/site.fvm")
    follower, records = follow_to_the_end(detector, log, state)
    expected = map(json.loads, (RELEASED / "format-1/resumed.json").read_text().splitlines())
    assert follower.flows == 468
    assert {each["id"]: each["flows"] for each in records}.items() >= {
        each["id"]: each["flows"] for each in expected
    }.items()
    assert state.stat().st_mode & 0o777 == 0o600
    assert follow_to_the_end(detector, log, state)[0].flows == 0


def test_a_second_follower_on_a_state_file_is_refused(cli, model_file, tmp_path):
    state, link = tmp_path / "state", tmp_path / "link"
    link.symlink_to(state)
    with claimed(state), claimed(tmp_path / "other"):
        result = cli("detect", model_file, tmp_path / "conn.log", "--follow", "--state", link)
        assert (result.status, "another follower is using it" in result.err) == (2, True)
    with claimed(state):
        pass
    assert list(tmp_path.iterdir()) == [link]


def test_only_abandoned_scratch_files_are_removed(write, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "flowvane-scratch-0123456789ab/inner").mkdir(parents=True)
    write("", ".flowvane-0123456789ab.tmp")
    users = write("", "flowvane-scratch-notes")
    with atomic(tmp_path / "model") as scratch, own_temp_folder():
        assert set(tmp_path.iterdir()) == {users, scratch, Path(tempfile.gettempdir())}
    assert set(tmp_path.iterdir()) == {users, tmp_path / "model"}


def test_without_locks_no_scratch_file_is_taken_for_abandoned(write, tmp_path, monkeypatch):
    monkeypatch.setattr("flowvane.scratch._HAS_LOCKS", False)
    monkeypatch.delattr("flowvane.scratch.fcntl")
    others = write("", ".flowvane-0123456789ab.tmp")
    with atomic(tmp_path / "model") as scratch:
        scratch.write_text("whole")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "model"):
        raise KeyboardInterrupt
    assert set(tmp_path.iterdir()) == {others, tmp_path / "model"}
    assert (tmp_path / "model").read_text() == "whole"


def test_a_state_file_can_be_claimed_without_locks(tmp_path, monkeypatch):
    monkeypatch.setattr("flowvane.scratch._HAS_LOCKS", False)
    monkeypatch.delattr("flowvane.scratch.fcntl")
    with claimed(tmp_path / "state"):
        (tmp_path / "state").touch()
    assert list(tmp_path.iterdir()) == [tmp_path / "state"]


def test_a_flood_that_is_written_late_is_one_incident(detector, tuesday, tmp_path):
    """Zeek writes a connection when it ends, so flows that began hours ago come between fresh ones."""
    start = tuesday["time"][0]
    seconds = pl.duration(seconds=pl.int_range(pl.len()))
    flood = tuesday.filter(label="flood").drop("label").head(1_500)
    flood = flood.with_columns(time=start + seconds / 50, duration=10_800.0)
    usual = FLOWS.head(1_500).with_columns(time=start + pl.duration(hours=3) + seconds)
    records = []
    log = tmp_path / "conn.log"
    for late, fresh in zip(flood.iter_slices(500), usual.iter_slices(500), strict=True):
        append(log, zeek_tsv(pl.concat([late, fresh], how="vertical_relaxed")).encode())
        records += follow_to_the_end(detector, log, tmp_path / "state")[1]
    floods = [record for record in records if record["kind"] == "flood"]
    assert len({record["id"] for record in floods}) == 1
    assert "close" not in {record["status"] for record in floods}


def test_a_closed_floods_first_probes_do_not_go_back_to_the_noise(detector, tuesday, write):
    log = write(zeek_tsv(tuesday.drop("label")), "conn.log")
    follower, _ = follow_to_the_end(detector, log, log.with_name("state"))
    noise = flowvane.detect(detector, log).incidents[-1]
    assert follower.engine.correlator.background().select("kind", "flows").rows() == [("stray probes", noise["flows"])]


def test_an_incident_is_counted_once_under_each_severity_that_it_rises_to():
    metrics = Metrics()
    assert counts(metrics) == [0, 0, 0, 0]
    for status, severity in [("open", "medium"), ("update", "critical"), ("update", "high"), ("close", "critical")]:
        metrics.count_incident({"id": "a", "status": status, "severity": severity})
    assert (counts(metrics), metrics.peak_severities) == ([0, 1, 0, 1], {})


def test_a_restart_counts_a_rise_and_nothing_twice(detector, tuesday, write, tmp_path):
    scan = tuesday.filter(label="scan").drop("label")
    seen = []
    for flows in (31, 1_500, scan.height):
        follower, _ = follow_to_the_end(detector, write(zeek_tsv(scan.head(flows)), "conn.log"), tmp_path / "state")
        seen.append(counts(follower.metrics))
    assert seen[0][-1] == 0 < sum(seen[0])
    assert seen[1:] == [[0, 0, 0, 1], [0, 0, 0, 0]]
