"""`flowvane detect` as a whole process: its speed, its memory, and its delay when following a log."""

import json
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from peers import timed
from processes import FLOWVANE, cost_of
from readers import BARE

import flowvane
from flowvane.simulate.logs import zeek_tsv
from flowvane.simulate.network import DAY, FIRST_MIDNIGHT, attack, simulate

FLOWS_A_DAY, DAYS, SCANS = 1_000_000, 20, 100
DETECT = [*FLOWVANE, "detect"]


def peak_megabytes(*arguments: object) -> float:
    return cost_of(*DETECT, *arguments, "-o", os.devnull).megabytes


def throughput(model: Path, logs: list[Path]) -> None:
    few = peak_megabytes(model, *logs[:4])
    bare = sum(timed(partial(BARE["zeek-tsv"], log))[1] for log in logs)
    many, seconds = timed(partial(peak_megabytes, model, *logs))
    print(
        f"{DAYS} million flows: {seconds:.1f} s against {bare:.1f} s for Polars' bare read, or 1/{seconds / bare:.1f} "
        "of its speed."
    )
    print(f"Peak memory: {few:.0f} MB over 4 million flows and {many:.0f} MB over {DAYS} million.")


def delay(model: Path, log: Path) -> None:
    rng, delays = np.random.default_rng(0), []
    with subprocess.Popen([*DETECT, model, log, "--follow", "--format", "json"], stdout=subprocess.PIPE) as process:
        for number in range(SCANS + 1):
            host = f"10.0.2.{number}"
            scan = attack("scan", FIRST_MIDNIGHT + DAY + number, rng).head(200).drop("label")
            text = zeek_tsv(scan.with_columns(src_ip=pl.lit(host)))
            time.sleep(rng.uniform(0, 0.2))
            with log.open("a") as file:
                file.write(text)
            start = time.perf_counter()
            next(line for line in process.stdout if json.loads(line)["host"] == host)
            delays.append(time.perf_counter() - start)
        process.kill()
    median, worst = np.quantile(delays[1:], [0.5, 0.99])  # the first one waits for the program to start
    print(f"From write to `open`, over {SCANS} scans: median {median:.2f} s, 99th percentile {worst:.2f} s.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        logs = [folder / f"day{day}.log" for day in range(DAYS)]
        for day, log in enumerate(logs):
            log.write_text(zeek_tsv(simulate(FLOWS_A_DAY, day).drop("label")))
        flowvane.train(logs[0]).save(folder / "site.fvm")
        throughput(folder / "site.fvm", logs)
        delay(folder / "site.fvm", folder / "conn.log")


if __name__ == "__main__":
    main()
