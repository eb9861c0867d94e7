"""Against a real scheduler and workers on loopback."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from distributed import Client
from polars.testing import assert_frame_equal
from stored_office import BOB, scan

import flowvane
from flowvane.compute.cluster import Cluster
from flowvane.pipeline import sampling
from flowvane.simulate import intrusion, story
from flowvane.simulate.events import flows_of, names_of
from flowvane.simulate.logs import WRITERS, zeek_tsv
from flowvane.simulate.network import FIRST_MIDNIGHT, simulate

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@contextmanager
def running_cluster(folder):
    with ExitStack() as stack:

        def dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", "scheduler.json"]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler = dask("scheduler", "--port", "0")
        add_worker = partial(dask, "worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        workers = [add_worker(), add_worker()]
        client = stack.enter_context(Client(scheduler_file=str(folder / "scheduler.json"), timeout=60))
        client.wait_for_workers(2, timeout=60)
        address = json.loads((folder / "scheduler.json").read_text())["address"]
        yield SimpleNamespace(
            client=client, address=address, scheduler=scheduler, workers=workers, add_worker=add_worker
        )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    for day in range(4):
        (folder / f"conn.{day}.log").write_text(zeek_tsv(simulate(3_000, day).sample(5_000, seed=day).sort("time")))
    return folder


@pytest.mark.parametrize("sample_rows", [sampling.SAMPLE_ROWS, 6_000])
@pytest.mark.parametrize("model", ["elm", "delm", "baseline", "bp"])
def test_workers_give_the_model_of_one_machine(cluster, logs, tuesday, monkeypatch, model, sample_rows):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", sample_rows)
    here, there = (flowvane.train(logs, model=model, client=client) for client in (None, cluster.client))
    assert there.training["rows"] == here.training["rows"]
    assert np.array_equal(there.sketch, here.sketch)
    expected = here.score(tuesday, probabilities=True).select(pl.col(pl.Float64))
    scores = there.score(tuesday, probabilities=True).select(pl.col(pl.Float64))
    assert_frame_equal(scores, expected, abs_tol=1e-3 if "elm" in model else 0, rel_tol=0)


@pytest.mark.parametrize("trainer", ["gd", "rprop", "cg", "lm"])
def test_full_batch_trainers_take_the_same_first_steps(cluster, logs, trainer):
    here, there = (
        flowvane.train(logs, trainer=trainer, epochs=12, client=client).training["fits"][0]["errors"]
        for client in (None, cluster.client)
    )
    if trainer == "lm":  # it samples its Jacobian block by block
        assert there[-1] < 2 * here[-1]
    else:
        assert there[:3] == pytest.approx(here[:3], rel=1e-3)
    assert there[-1] < 0.6 * there[0]


def test_the_commands_with_relative_paths_and_a_bad_row(cluster, logs, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for log in logs.iterdir():
        (tmp_path / log.name).write_text(log.read_text())
    with (tmp_path / "conn.3.log").open("a") as log:
        log.write("broken\n")
    assert cli("train", "*.log", "-o", "m.fvm", "--cluster", cluster.address).status == 0
    there = cli("score", "m.fvm", "*.log", "-o", "there.csv", "--cluster", cluster.address)
    here = cli("score", "m.fvm", "*.log", "-o", "here.csv")
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()
    assert "skipped 1 malformed row" in there.err
    assert there.err.replace("there", "here") == here.err


@pytest.mark.parametrize("name", ["aws-vpc", "nfdump-csv"])
def test_a_flow_whose_halves_go_to_two_workers_is_still_one(cluster, tmp_path, name):
    header, *lines = WRITERS[name](simulate(2_000).drop("label")).splitlines(keepends=True)
    for index in range(2):  # every other record, so that most flows are in both files
        (tmp_path / f"{index}.log").write_text(header + "".join(lines[index::2]))
    detector = flowvane.train(tmp_path, client=cluster.client)
    assert detector.training["rows"] == {"unlabelled": flowvane.read(tmp_path).height}
    assert_frame_equal(detector.score(tmp_path, cluster=cluster.address), detector.score(tmp_path), check_exact=True)


@pytest.fixture(scope="module")
def story_logs(tmp_path_factory):
    """The cut between the workers' files runs through every attack's hour, and some flows are on both sides."""
    folder, events = tmp_path_factory.mktemp("story"), story.ordinary_day(3) + story.intrusion_on(3) + scan(BOB)
    flows, names = (each.with_row_index() for each in (flows_of(events), names_of(events)))
    for half in range(2):
        is_own = (pl.col("index") % 2 == half) | ((pl.col("index") % 100 == 0) & (pl.col("dst_ip") == "10.0.0.2"))
        story.write_logs([each.filter(is_own).drop("index") for each in (flows, names)], folder / str(half))
    return folder


def test_training_counts_an_hour_that_two_workers_share_as_one(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 3_000)
    # A scan that neither half of its hour would show.
    probes = intrusion.port_scan(
        BOB, "10.0.0.5", FIRST_MIDNIGHT + 7_200 + 50.0 * np.arange(70), np.random.default_rng(0)
    )
    flows = flows_of([simulate(4_000, attacks=False).drop("label"), *probes])
    for half in range(2):
        (tmp_path / f"{half}.log").write_text(zeek_tsv(flows.gather_every(2, half)))
    here, there = (flowvane.train(tmp_path, client=client).training["hosts"] for client in (None, cluster.client))
    assert there["scores"][0] == here["scores"][0]
    assert [(each["kind"], each["host"]) for each in there["found"][:1]] == [("port scan", BOB)]


def test_workers_give_the_incidents_of_one_machine(cluster, story_logs, detector, tmp_path):
    def set_large_batch():
        from flowvane.pipeline import preparing

        preparing.LARGE_BATCH = 12_000  # so that some batches are summed up there, and some here

    cluster.client.run(set_large_batch)
    for run in (flowvane.hunt, partial(flowvane.detect, detector)):
        here, there = run(story_logs), run(story_logs, client=cluster.client, store=tmp_path / "site.db")
        assert {"beacon", "dns tunnel", "port scan"} <= {each["kind"] for each in here.incidents}
        assert (there.incidents, there.hosts, there.summary) == (here.incidents, here.hosts, here.summary)


def test_each_worker_reads_its_files_once_and_keeps_nothing(cluster, logs):
    def spy():
        from flowvane.inputs import reader

        open_source = reader.open_source
        reader.opened = []

        def recording(path, within):
            reader.opened.append(path.name)
            return open_source(path, within)

        reader.open_source = recording

    def opened_files():
        from flowvane.inputs import reader

        return reader.opened

    cluster.client.run(spy)
    flowvane.train(logs, trainer="rprop", epochs=10, client=cluster.client)
    opened = cluster.client.run(opened_files)
    assert sorted(opened.values()) == [["conn.0.log", "conn.1.log"], ["conn.2.log", "conn.3.log"]]
    deadline = time.monotonic() + 10
    while any(cluster.client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(cluster.client.has_what().values())


def test_a_file_that_workers_cannot_see_is_named(cluster, logs, monkeypatch):
    monkeypatch.chdir(logs)
    with pytest.raises(flowvane.InputError, match=r"conn.0.log: the worker tcp://127.0.0.1:\d+ cannot see this file"):
        flowvane.train("/proc/self/cwd/conn.0.log", client=cluster.client)  # another folder in each process


def test_a_workers_input_error_reaches_the_user(cluster, logs, cli, tmp_path):
    result = cli("train", logs, "--label", "nonesuch", "-o", tmp_path / "m.fvm", "--cluster", cluster.address)
    assert result.status == 2
    assert "no column 'nonesuch'" in result.err


def test_an_unreachable_scheduler_is_named(logs, cli, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = cli("train", logs, "-o", tmp_path / "m.fvm", "--cluster", address)
    assert result.status == 2
    assert result.err.startswith(f"flowvane: cannot reach a Dask scheduler at {address}")


@pytest.mark.smoke
def test_losing_a_worker_changes_nothing_and_losing_the_scheduler_is_named(logs, tmp_path, monkeypatch, caplog):
    def kill_after(results, process):
        arrived = count(1)

        def on_result(*_):
            if next(arrived) == results:
                process.kill()

        monkeypatch.setattr(Cluster, "show_warnings", on_result)

    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 6_000)
    with running_cluster(tmp_path) as doomed:
        options = {"trainer": "rprop", "epochs": 20, "cluster": doomed.address}
        flowvane.train(logs, **options).save(tmp_path / "calm.fvm")
        kill_after(21, doomed.workers[0])
        flowvane.train(logs, **options).save(tmp_path / "troubled.fvm")
        assert "lost the worker" in caplog.text
        assert (tmp_path / "troubled.fvm").read_bytes() == (tmp_path / "calm.fvm").read_bytes()
        caplog.clear()
        third = doomed.add_worker()
        doomed.client.wait_for_workers(2, timeout=60)
        kill_after(2, third)
        assert flowvane.hunt(logs, cluster=doomed.address).incidents == flowvane.hunt(logs).incidents
        assert "lost the worker" in caplog.text
        kill_after(5, doomed.scheduler)
        with pytest.raises(flowvane.FlowvaneError, match="lost the Dask scheduler"):
            flowvane.train(logs, **options)
