"""The engine without a model, its state file, and the examples of docs/development.md."""

import ast
import json
import re
from datetime import UTC, datetime
from functools import partialmethod
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import flowvane
from flowvane.addresses import HomeNetworks
from flowvane.detections import registry
from flowvane.detections.interface import Context
from flowvane.detections.registry import create_detections
from flowvane.incidents.lifecycle import Lifecycle
from flowvane.inputs.registry import FORMATS
from flowvane.outputs.registry import LINE_FORMATS
from flowvane.pipeline.engine import Engine
from flowvane.pipeline.setup import DetectOptions, Setup
from flowvane.pipeline.state_file import load_state, save_state
from flowvane.simulate.logs import zeek_tsv
from flowvane.simulate.network import ATTACKERS, simulate

DOCS = Path(__file__).parent.parent / "docs"
OFFICE = HomeNetworks(["10.0.0.0/8"], trusts_sensor=False)


def from_the_docs(name):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "development.md").read_text(), re.DOTALL)
    (code,) = [block for block in blocks if name in block]
    exec(code, namespace := {})
    return namespace[name]


@pytest.fixture
def large_upload(monkeypatch):
    monkeypatch.setattr(registry, "DETECTIONS", [*registry.DETECTIONS, from_the_docs("LargeUpload")])


def run(batches, engine=None):
    engine = engine or Engine(create_detections(), home=OFFICE)
    for batch in batches:
        engine.process(batch)
    return engine


def test_the_engine_runs_without_a_model_or_a_profile(tuesday):
    incidents = run([tuesday]).incidents()
    assert [(incident["kind"], incident["host"]) for incident in incidents] == [
        ("port scan", ATTACKERS["scan"]),
        ("exfiltration", ATTACKERS["exfiltration"]),
        ("password guessing", ATTACKERS["password guessing"]),
        ("flood", ATTACKERS["flood"]),
        ("stray probes", "various"),
    ]
    assert run([]).incidents() == []


def test_the_engine_runs_with_the_models_alone(detector, tuesday, monkeypatch):
    monkeypatch.setattr(registry, "DETECTIONS", [registry.Novel, registry.KnownClass])
    incidents = run([tuesday], Engine(create_detections(Context(detector)), model=detector)).incidents()
    assert {(incident["kind"], incident["host"]) for incident in incidents} >= set(ATTACKERS.items())


def test_a_new_detection_is_one_file_and_one_line(large_upload, cli, write, tuesday, tmp_path):
    model, log = tmp_path / "site.fvm", write(zeek_tsv(tuesday.drop("label")), "conn.log")
    flowvane.train(simulate(5_000, attacks=False)).save(model)
    sent = tuesday.filter(label="exfiltration")["src_bytes"].sum()
    reason = f"sent {sent / 1e9:.1f} GB in all to 192.0.2.200"
    incidents = flowvane.detect(flowvane.load(model), log).incidents
    (upload,) = [incident for incident in incidents if incident["kind"] == "large upload"]
    assert (upload["host"], upload["severity"], upload["reasons"]) == (ATTACKERS["exfiltration"], "high", [reason])
    for format_ in ("table", *LINE_FORMATS):
        assert reason in cli("detect", model, log, "--format", format_).out
    assert reason not in cli("detect", model, log, "--allow", write("large upload", "allow.txt")).out


def test_days_of_history_survive_a_restart(large_upload, tmp_path):
    def upload_on(day):
        return simulate(500, day).filter(label="exfiltration").head(1).with_columns(src_bytes=300_000_000)

    def uploads(engine):
        return [incident["reasons"] for incident in engine.incidents() if incident["kind"] == "large upload"]

    before = run(map(upload_on, range(3)))
    save_state(tmp_path / "state", {}, before, Lifecycle())
    load_state(tmp_path / "state", after := run([]))
    assert uploads(before) == uploads(run([upload_on(3)])) == []
    assert uploads(run([upload_on(3)], after)) == [["sent 1.2 GB in all to 192.0.2.200"]]


def test_a_new_format_is_one_file_and_one_line(write, monkeypatch):
    monkeypatch.setattr("flowvane.inputs.registry.FORMATS", [from_the_docs("FORMAT"), *FORMATS])
    flows = flowvane.read(write("fw 1767571200 10.0.0.5 192.0.2.1 443 1200\n"))
    assert flows.rows() == [(datetime(2026, 1, 5, tzinfo=UTC), "10.0.0.5", "192.0.2.1", 443, 1_200)]


def test_a_new_output_is_one_file_and_one_line(cli, model_file, tuesday, write, monkeypatch):
    monkeypatch.setitem(LINE_FORMATS, "logfmt", from_the_docs("logfmt_line"))
    lines = cli("detect", model_file, write(zeek_tsv(tuesday)), "--format", "logfmt").out.splitlines()
    assert lines[0] == 'kind="port scan" host="10.0.1.23" techniques="T1046,T1595"'


@pytest.mark.parametrize("stop", [3_000, 9_000, 15_000])
def test_a_restart_changes_no_incident(detector, tuesday, tmp_path, stop):
    first, second = (Setup.of(DetectOptions(1_000), detector).engine() for _ in range(2))
    save_state(tmp_path / "state", {}, run([tuesday[:stop]], first), Lifecycle())
    load_state(tmp_path / "state", second)
    expected = flowvane.detect(detector, tuesday, incidents_per_day=1_000).incidents
    assert run([tuesday[stop:]], second).incidents() == expected


def test_an_open_incident_of_a_class_that_a_new_model_lacks_is_closed(detector, monday, tuesday, tmp_path, caplog):
    upload, lifecycle = tuesday.filter(label="exfiltration"), Lifecycle()
    engine = run([upload], Setup.of(DetectOptions(20), detector).engine())
    lifecycle.note_times(upload)
    (opened,) = lifecycle.due(engine.triage(), engine.correlator, engine.ceiling)
    save_state(tmp_path / "state", {}, engine, lifecycle)
    engine = Setup.of(DetectOptions(20), flowvane.train(monday.drop("label"))).engine()
    _, lifecycle = load_state(tmp_path / "state", engine)
    assert lifecycle.due(engine.triage(), engine.correlator, engine.ceiling) == [opened | {"status": "close"}]
    assert "findings of the kind exfiltration" in caplog.text


def test_a_state_file_that_is_damaged_or_newer_is_refused(tuesday, tmp_path, write):
    save_state(tmp_path / "state", {}, run([tuesday.head(200)]), Lifecycle({}, [1_700_000_000]))
    whole = (tmp_path / "state").read_bytes()
    for damaged in (whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1]), whole.replace(b"1700000000", b"1700000001")):
        with pytest.raises(flowvane.FlowvaneError, match="damaged"):
            load_state(write(damaged), run([]))
    newer = safetensors.numpy.save({"any": np.zeros(1)}, {"flowvane.state": json.dumps({"format_version": 99})})
    with pytest.raises(flowvane.FlowvaneError, match="newer flowvane; upgrade"):
        load_state(write(newer), run([]))


def test_nothing_stored_depends_on_polars_own_hash(monday, tmp_path, monkeypatch):
    """It differs between versions of Polars, as it does between seeds."""

    def stored(name):
        detector = flowvane.train(monday)
        detector.save(tmp_path / name)
        engine = run([monday], Setup.of(DetectOptions(20), detector).engine())
        return (tmp_path / name).read_bytes(), engine.history.snapshot(), engine.history.windows.snapshot()

    model, tables, windows = stored("first")
    for owner, name in ((pl.Expr, "hash"), (pl.DataFrame, "hash_rows")):
        monkeypatch.setattr(owner, name, partialmethod(getattr(owner, name), seed=7))
    other_model, other_tables, other_windows = stored("second")
    assert model == other_model
    assert all(table.equals(other_tables[name]) for name, table in tables.items())
    assert all((array == other_windows[name]).all() for name, array in windows.items())


def test_grouping_ranking_and_the_outputs_name_no_kind():
    source, kinds = Path(flowvane.__file__).parent, {detection.name for detection in registry.DETECTIONS}
    files = [path for package in ("incidents", "outputs", "report", "cli") for path in (source / package).glob("*.py")]
    assert len(files) > 20
    for path in [*files, source / "pipeline/engine.py"]:
        texts = {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
        assert not texts & kinds, path


def test_the_docs_give_each_kinds_techniques():
    rows = [line for line in (DOCS / "detections.md").read_text().splitlines() if line.startswith("| `")]
    for detection in create_detections():
        documented = {
            id_
            for row in rows
            if row.startswith(f"| `{detection.name}`")
            for id_ in re.findall(r"T\d{4}(?:\.\d{3})?", row)
        }
        assert documented == set(detection.techniques)
