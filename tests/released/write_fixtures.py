"""Writes a model of each kind, a state file from the middle of a log, a store, and the answers that they give.

Run it with the release whose files are to be kept: python tests/released/write_fixtures.py FOLDER
All flows are simulated.
"""

import gzip
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import flowvane
from flowvane.simulate.channels import call_times, calls
from flowvane.simulate.events import named
from flowvane.simulate.flows import Traffic, make_flows
from flowvane.simulate.logs import zeek_tsv
from flowvane.simulate.network import DAY, FIRST_MIDNIGHT, SITES, VISITORS, WEB_SERVER, attack, simulate
from flowvane.simulate.story import write_logs
from flowvane.store.database import open_store
from flowvane.store.rules import add_rule
from flowvane.store.verdicts import judge

# Few features and narrow layers keep the files small.
FEATURES = "dst_port,state,src_packets"
COSTS = {"normal": {"normal": 0, "scan": 1}, "scan": {"normal": 20, "scan": 0}}
MODELS = {
    "adam": {"hidden": 8},
    **{trainer: {"trainer": trainer, "hidden": 8} for trainer in ("gd", "rprop", "cg", "lm")},
    "elm": {"model": "elm", "hidden": 16},
    "delm": {"model": "delm", "hidden": "8,16"},
    "best": {"model": "best", "pca": 6, "seed": 5},
    "baseline": {"model": "baseline"},
    "costs": {"hidden": 8, "epochs": 20, "costs": COSTS},
}
STOP = FIRST_MIDNIGHT + 1.5 * DAY + 1_830  # in the middle of an hour and of a minute
FOLLOW_SECONDS = 15


def write_models(folder):
    training, flows = (
        simulate(3_000, day).filter(pl.col("label").is_in(["normal", "scan"])).sample(rows, seed=0)
        for day, rows in ((0, 1_500), (1, 100))
    )
    flows.write_parquet(folder / "flows.parquet")
    scores = []
    for name, options in MODELS.items():
        table = training.select(*FEATURES.split(","), "label")
        detector = flowvane.train(table, false_alarms=0.05, **options)
        detector.save(folder / f"{name}.fvm")
        scores.append(detector.score(flows).with_columns(model=pl.lit(name)))
    pl.concat(scores, how="diagonal").write_parquet(folder / "scores.parquet")


def busy_hour():
    """Every attack is under way at STOP, so the state holds half-filled windows and open incidents."""
    rng = np.random.default_rng(0)
    silent = Traffic(None, None, 0, 1, 1, unanswered=1)

    def around_stop(count, seconds, sources, targets, ports, traffic=silent):
        times = STOP + np.sort(rng.uniform(-seconds / 2, seconds / 2, count))
        return make_flows(traffic, "", times, np.array(sources), np.array(targets), rng, np.resize(ports, count))

    everyday = simulate(3_000, 1, attacks=False).filter((pl.col("time").dt.epoch("s") - STOP).abs() < 1_500)
    parts = [
        everyday,
        around_stop(200, 40, ["10.0.1.23"], ["10.0.0.5"], np.arange(1, 201)),
        around_stop(120, 40, ["192.0.2.77"], WEB_SERVER, np.arange(1_000, 1_120)),
        around_stop(90, 900, ["2001:db8:aaaa:bbbb:cccc:dddd:eeee:1"], SITES, 3389),
        around_stop(50, 900, ["10.100.100.100"], SITES, 25),  # an incident only if both halves are counted
        around_stop(30, 900, VISITORS, WEB_SERVER, 23),
        around_stop(8, 900, ["10.0.1.12"], SITES[:1], 4_444, Traffic(None, "quic", 900, 9e5, 30, protocol="udp")),
        attack("password guessing", STOP - 450, rng).gather_every(3),
        attack("exfiltration", STOP - 900, rng),
    ]
    return pl.concat(parts).sort("time").drop("label")


def follow(model, log, state):
    command = [sys.executable, "-m", "flowvane", "detect", model, log, "--follow", "--format", "json", "--state", state]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        time.sleep(FOLLOW_SECONDS)
        follower.terminate()
        return follower.stdout.read()


def write_state(folder):
    model, flows = folder / "site.fvm", busy_hour()
    flowvane.train(simulate(3_000), hidden=8, epochs=20, false_alarms=0.01).save(model)
    (folder / "conn.log.gz").write_bytes(gzip.compress(zeek_tsv(flows).encode(), mtime=0))
    detection = flowvane.detect(flowvane.load(model), folder / "conn.log.gz")
    (folder / "incidents.json").write_text("".join(json.dumps(incident) + "\n" for incident in detection.incidents))
    with tempfile.TemporaryDirectory() as scratch:
        log, state = Path(scratch, "conn.log"), Path(scratch, "state")
        log.write_text(zeek_tsv(flows.filter(pl.col("time").dt.epoch("s") < STOP)))
        follow(model, log, state)
        (folder / "site.state").write_bytes(state.read_bytes())
        log.write_text(zeek_tsv(flows))
        (folder / "resumed.json").write_bytes(follow(model, log, state))


def write_store(folder):
    """With a verdict of each sort, a rule, and history."""
    rng, events = np.random.default_rng(0), []
    for number, name in enumerate(["up.agentcorp.example", "cdn.implant.example", "sync.files.example"]):
        seconds = call_times(FIRST_MIDNIGHT, 3, 120, 0.1, rng)
        flows = calls(f"10.0.1.{number + 1}", [f"198.18.{number}.1"], seconds).with_columns(service=pl.lit("ssl"))
        events += named(flows, name, rng)
    with tempfile.TemporaryDirectory() as scratch:
        logs, path = Path(scratch, "logs"), Path(scratch, "site.db")
        write_logs(events, logs)
        ids = {each["host"]: each["id"] for each in flowvane.hunt(logs, store=path).incidents}
        with open_store(path) as store:
            judge(store, [ids["10.0.1.1"]], "benign", "our updater")
            judge(store, [ids["10.0.1.2"]], "attack")
            add_rule(store, "to files.example", [])
            store.run("UPDATE runs SET source = 'logs'")
            store.run("VACUUM")
        (folder / "site.db.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


if __name__ == "__main__":
    write_models(Path(sys.argv[1]))
    write_state(Path(sys.argv[1]))
    write_store(Path(sys.argv[1]))
