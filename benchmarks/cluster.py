"""One and two one-thread Dask workers on loopback: agreement, traffic, speed-up and the serial share."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import splits
from distributed import Client, LocalCluster
from peers import timed

import flowvane
from flowvane.simulate.logs import zeek_tsv
from flowvane.simulate.network import simulate

FLOWS_A_DAY, DAYS = 1_000_000, 12
ONE_THREAD = dict.fromkeys(["POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"], "1")


@contextmanager
def workers(count: int) -> Iterator[Client]:
    """Each is held to one core, as its reader would otherwise run ahead on a second."""
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, env=ONE_THREAD, **settings) as cluster,
        Client(cluster) as client,
    ):
        for core, pid in zip(sorted(os.sched_getaffinity(0)), client.run(os.getpid).values(), strict=False):
            for thread in psutil.Process(pid).threads():
                os.sched_setaffinity(thread.id, {core})
        yield client


def agreement(client: Client, folder: Path) -> None:
    train, test = splits.ton_iot()
    files = [folder / f"{place}.parquet" for place in range(4)]
    for file, part in zip(files, train.iter_slices(train.height // 4 + 1), strict=True):
        part.write_parquet(file)
    print("| Model | Largest difference, disk | Cluster |\n|---|---|---|")
    for model in ("elm", "delm", "baseline", "bp"):
        runs = (
            flowvane.train(flows, model=model, client=on)
            for flows, on in ((train, None), (files, None), (files, client))
        )
        memory, *others = (run.score(test, probabilities=True).select(pl.col(pl.Float64)).to_numpy() for run in runs)
        print(f"| `{model}` | {' | '.join(f'{np.abs(other - memory).max():.1g}' for other in others)} |")


def traffic(client: Client, logs: list[Path]) -> None:
    def sent(some: list[Path], epochs: int) -> int:
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        flowvane.train(some, trainer="rprop", epochs=epochs, client=client)
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before

    print()
    for some in (logs[:2], logs[:8]):
        per_pass = (sent(some, 18) - sent(some, 8)) / 10
        print(f"Rprop on {len(some)} million flows: {per_pass / 1e3:,.0f} kB a pass.", flush=True)


def seconds_on(count: int, logs: list[Path]) -> dict[str, float]:
    with workers(count) as client:
        flowvane.train(logs[:2], client=client).score(logs[:2], client=client)  # loads the kernels
        detector, training = timed(partial(flowvane.train, logs, client=client))
        return {
            "`train`, 2 million": timed(partial(flowvane.train, logs[:2], client=client))[1],
            "`train`": training,
            "`score`": timed(partial(detector.score, logs, client=client))[1],
        }


def speed_up(logs: list[Path]) -> None:
    one, two = seconds_on(1, logs), seconds_on(2, logs)
    print(f"\n| {DAYS} million flows | One worker | Two | Speed-up | Serial share |\n|---|---|---|---|---|")
    for job in ("`train`", "`score`"):
        serial = 2 * two[job] / one[job] - 1  # by Amdahl's law
        print(f"| {job} | {one[job]:.1f} s | {two[job]:.1f} s | {one[job] / two[job]:.2f}x | {serial:.0%} |")
    small, large = "`train`, 2 million", "`train`"
    per_million = [(run[large] - run[small]) / (DAYS - 2) for run in (one, two)]
    fixed, growing = one[small] - 2 * per_million[0], max(2 * per_million[1] / per_million[0] - 1, 0)
    minutes = [(fixed + 1_000 * per_million[0] * (share + (1 - share) / 32)) / 60 for share in (0, growing)]
    print(
        f"\nOf training, {fixed:.1f} s is fixed, and one worker needs {per_million[0]:.1f} s for each million flows, "
        f"{growing:.0%} of it serial. An estimate for a billion flows on 32 workers: {minutes[1]:.0f} minutes, or "
        f"{minutes[0]:.0f} if that serial share is only this machine's shared cores."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        logs = [Path(name, f"day{day:02}.log") for day in range(DAYS)]
        for day, log in enumerate(logs):
            log.write_text(zeek_tsv(simulate(FLOWS_A_DAY, day)))
        with workers(2) as client:
            agreement(client, Path(name))
            traffic(client, logs)
        speed_up(logs)


if __name__ == "__main__":
    main()
