"""One and two one-thread Dask workers on loopback: agreement, traffic, speed-up and the serial fraction."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil
import splits
from campus import Campus
from distributed import Client, LocalCluster
from printing import print_header, print_row
from timing import seconds_of, timed

import flowvane
from flowvane.simulate.logs import zeek_tsv
from flowvane.simulate.network import simulate

FLOWS_A_DAY = 1_000_000
DAYS = 12
FEW_DAYS = 2
ONE_THREAD = dict.fromkeys(["POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"], "1")
AGREEMENT_FILES = 4
TRAFFIC_DAYS = (2, 8)
# The traffic of a pass is the difference between a long and a short training.
LONG_EPOCHS = 18
SHORT_EPOCHS = 8
ESTIMATED_MILLIONS = 1_000
ESTIMATED_WORKERS = 32


class Seconds(NamedTuple):
    train_few_days: float
    train: float
    score: float

    @property
    def train_per_million(self) -> float:
        return (self.train - self.train_few_days) / (DAYS - FEW_DAYS)


@contextmanager
def workers(count: int) -> Iterator[Client]:
    """Each worker is pinned to one core, because its reader would otherwise run ahead on a second."""
    cluster = LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        env=ONE_THREAD,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        for core, pid in zip(sorted(os.sched_getaffinity(0)), client.run(os.getpid).values(), strict=False):
            for thread in psutil.Process(pid).threads():
                os.sched_setaffinity(thread.id, {core})
        yield client


def agreement(client: Client, folder: Path) -> None:
    train, test = splits.ton_iot()
    files = [folder / f"{number}.parquet" for number in range(AGREEMENT_FILES)]
    for file, part in zip(files, train.iter_slices(train.height // AGREEMENT_FILES + 1), strict=True):
        part.write_parquet(file)

    def scores(detector: flowvane.Detector) -> np.ndarray:
        return detector.score(test, probabilities=True).select(pl.col(pl.Float64)).to_numpy()

    print_header("Model", "Largest difference, disk", "Cluster")
    for model in ("elm", "delm", "baseline", "bp"):
        in_memory = scores(flowvane.train(train, model=model))
        from_disk = scores(flowvane.train(files, model=model))
        on_cluster = scores(flowvane.train(files, model=model, client=client))
        print_row(f"`{model}`", *(f"{np.abs(other - in_memory).max():.1g}" for other in (from_disk, on_cluster)))


def traffic(client: Client, logs: list[Path]) -> None:
    def bytes_sent(days: int, epochs: int) -> int:
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        flowvane.train(logs[:days], trainer="rprop", epochs=epochs, client=client)
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before

    print()
    for days in TRAFFIC_DAYS:
        per_pass = (bytes_sent(days, LONG_EPOCHS) - bytes_sent(days, SHORT_EPOCHS)) / (LONG_EPOCHS - SHORT_EPOCHS)
        print(f"Rprop on {days} million flows: {per_pass / 1e3:,.0f} kB a pass.", flush=True)


def seconds_on(worker_count: int, logs: list[Path]) -> Seconds:
    few = logs[:FEW_DAYS]
    with workers(worker_count) as client:
        flowvane.train(few, client=client).score(few, client=client)  # This loads the compiled kernels.
        detector, train_seconds = timed(partial(flowvane.train, logs, client=client))
        return Seconds(
            train_few_days=seconds_of(partial(flowvane.train, few, client=client)),
            train=train_seconds,
            score=seconds_of(partial(detector.score, logs, client=client)),
        )


def serial_fraction(on_one: float, on_two: float) -> float:
    """By Amdahl's law, from the seconds on one worker and on two."""
    return 2 * on_two / on_one - 1


def speed_up(logs: list[Path]) -> None:
    one = seconds_on(1, logs)
    two = seconds_on(2, logs)
    print()
    print_header(f"{DAYS} million flows", "One worker", "Two", "Speed-up", "Serial share")
    for job, on_one, on_two in (("`train`", one.train, two.train), ("`score`", one.score, two.score)):
        serial = serial_fraction(on_one, on_two)
        print_row(job, f"{on_one:.1f} s", f"{on_two:.1f} s", f"{on_one / on_two:.2f}x", f"{serial:.0%}")

    fixed = one.train_few_days - FEW_DAYS * one.train_per_million
    serial = max(serial_fraction(one.train_per_million, two.train_per_million), 0)

    def estimated_minutes(serial: float) -> float:
        return (fixed + ESTIMATED_MILLIONS * one.train_per_million * (serial + (1 - serial) / ESTIMATED_WORKERS)) / 60

    print(
        f"\nOf training, {fixed:.1f} s is fixed, "
        f"and one worker needs {one.train_per_million:.1f} s for each million flows, {serial:.0%} of it serial. "
        f"An estimate for a billion flows on {ESTIMATED_WORKERS} workers: {estimated_minutes(serial):.0f} minutes, "
        f"or {estimated_minutes(0):.0f} if that serial share is only this machine's shared cores."
    )


def hunting() -> None:
    campus = Campus(1_000, 3_300_000)
    logs, seconds = [campus.logs(day) for day in range(2)], {}
    expected = flowvane.hunt(logs).incidents
    for count in (1, 2):
        with workers(count) as client:
            flowvane.hunt(Campus(60, 200_000).logs(0), client=client)  # This loads the kernels and the lists.
            result, seconds[count] = timed(partial(flowvane.hunt, logs, client=client))
        assert result.incidents == expected
    print(f"\n`hunt` on 6.6 million records: {seconds[1]:.1f} s with one worker, and {seconds[2]:.1f} s with two.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        logs = [Path(name, f"day{day:02}.log") for day in range(DAYS)]
        for day, log in enumerate(logs):
            log.write_text(zeek_tsv(simulate(FLOWS_A_DAY, day)))
        with workers(2) as client:
            agreement(client, Path(name))
            traffic(client, logs)
        speed_up(logs)
    hunting()


if __name__ == "__main__":
    main()
