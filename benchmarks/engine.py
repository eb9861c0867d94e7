"""`hunt` and `detect` as whole processes, with every detection on: a simulated campus, one real PC, and a follower."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import polars as pl
import psutil
from campus import HOME, Campus
from channels import CAPTURES
from printing import print_header, print_row
from processes import FLOWVANE, Cost, cost_of
from timing import best_of, seconds_of

import flowvane
from flowvane.incidents.lifecycle import Lifecycle
from flowvane.inputs.options import ReadOptions
from flowvane.inputs.reader import Reader
from flowvane.pipeline.setup import DetectOptions, Setup
from flowvane.pipeline.state_file import save_state
from flowvane.simulate.events import flows_of, names_of
from flowvane.simulate.logs import zeek_name_logs, zeek_tsv

RECORDS_PER_DAY = 3_300_000
FEW_DAYS, MONTH = 3, 30
FLOWS_PER_SECOND, WRITES_PER_SECOND = 100, 10
QUIETLY = ["-o", os.devnull]


def bare_parse(folders: list[Path]) -> Cost:
    def parse() -> None:
        for log in (log for folder in folders for log in sorted(folder.glob("*.log"))):
            pl.read_csv(log, separator="\t", has_header=False, comment_prefix="#", null_values="-", quote_char=None)

    return Cost(seconds_of(parse), 0)


def records_in(folders: list[Path]) -> int:
    logs = [log for folder in folders for log in folder.glob("*.log")]
    return sum(
        pl.scan_lines(log).filter(~pl.first().str.starts_with("#")).select(pl.len()).collect().item() for log in logs
    )


def commands(campus: Campus) -> dict[str, list[object]]:
    model = campus.folder / "site.fvm"
    if not model.exists():
        flowvane.train(campus.logs(MONTH)).save(model)
    return {"hunt": [*FLOWVANE, "hunt", *QUIETLY], "detect": [*FLOWVANE, "detect", *QUIETLY, model]}


def throughput(hosts: int, days: int, turns: int) -> None:
    campus = Campus(hosts, RECORDS_PER_DAY)
    folders = [campus.logs(day) for day in range(days)]
    jobs = {name: partial(cost_of, [*command, *folders]) for name, command in commands(campus).items()}
    bare, *costs = best_of(turns, partial(bare_parse, folders), *jobs.values(), measure=lambda job: job())
    records = records_in(folders)
    print(f"{records:,} records of {hosts:,} hosts in {days} days. Polars parses them in {bare.seconds:.1f} s.\n")
    print_header("Command", "Time and memory", "Times the bare parse", "Microseconds per record")
    for name, cost in zip(jobs, costs, strict=True):
        print_row(f"`{name}`", cost, f"{cost.seconds / bare.seconds:.1f}", f"{1e6 * cost.seconds / records:.2f}")
    print()


def one_pc() -> None:
    print_header("One PC's logs", "`hunt`", "Importing Polars and Numba", "Ratio")
    for folder in sorted((CAPTURES / "benign").glob("pc-*")):
        jobs = ([*FLOWVANE, "hunt", folder, *QUIETLY], [sys.executable, "-c", "import polars, numba"])
        hunt, imports = best_of(5, *jobs, measure=cost_of)
        print_row(folder.name, hunt, f"{imports.seconds:.2f} s", f"{hunt.seconds / imports.seconds:.1f}")
    print()


def follower(minutes: float = 10) -> None:
    """It goes on from a month's state, which has a full table of channels, and has a store."""
    month = Campus(1_000, RECORDS_PER_DAY // 10)
    kept = month.folder / "site.state"
    if not kept.exists():
        engine = Setup.of(DetectOptions(), home_net=HOME).engine()
        for batch in Reader([month.logs(day) for day in range(MONTH)], ReadOptions(with_names=True)).events():
            engine.process(batch)
        save_state(kept, {}, engine, Lifecycle())
    events = Campus(1_000, RECORDS_PER_DAY).events(MONTH)
    flows = flows_of(events).filter(pl.col("time").dt.hour() >= 12).head(int(60 * minutes * FLOWS_PER_SECOND))
    names = names_of(events).filter(pl.col("time").is_between(flows["time"][0], flows["time"][-1]))
    logs = {
        name: text.splitlines(keepends=True)
        for name, text in {"conn.log": zeek_tsv(flows), **zeek_name_logs(names)}.items()
    }
    steps = int(60 * minutes * WRITES_PER_SECOND)
    with tempfile.TemporaryDirectory() as name:
        folder, state = Path(name, "current"), shutil.copy(kept, name)
        folder.mkdir()
        options = ["--follow", "--home-net", HOME, "--state", state, "--store", Path(name, "site.db"), *QUIETLY]
        process, start = psutil.Popen([*FLOWVANE, "hunt", folder, *options]), time.monotonic()
        for step in range(steps):
            if step == steps // 10:  # By now it has started.
                warm, used_before = time.monotonic(), sum(process.cpu_times()[:2])
            for log, lines in logs.items():
                with (folder / log).open("a") as file:
                    file.writelines(lines[step * len(lines) // steps : (step + 1) * len(lines) // steps])
            time.sleep(max(start + (step + 1) / WRITES_PER_SECOND - time.monotonic(), 0))
        share = (sum(process.cpu_times()[:2]) - used_before) / (time.monotonic() - warm)
        megabytes = process.memory_info().rss / 2**20
        process.kill()
    rate = f"{FLOWS_PER_SECOND} flows and {names.height / 60 / minutes:.0f} name events a second"
    print(f"A follower at {rate} takes {share:.1%} of a core, and {megabytes:,.0f} MB.\n")


PARTS = {
    "ten-million": partial(throughput, 1_000, FEW_DAYS, turns=2),
    "hundred-million": partial(throughput, 10_000, MONTH, turns=1),
    "one-pc": one_pc,
    "follower": follower,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"run only these of: {', '.join(PARTS)}")
    for part in parser.parse_args().parts or PARTS:
        PARTS[part]()
