"""Every command and Python entry point on 1, 1,000 and 2 million simulated flows, with a warm and a cold cache."""

import logging
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl
from peers import timed
from processes import FLOWVANE, cost_of

import flowvane
from flowvane import estimators
from flowvane.simulate.logs import WRITERS, zeek_tsv
from flowvane.simulate.network import simulate

SIZES = (1, 1_000, 2_000_000)
SLOW_ROWS = 100_000
"""For the models whose time per row is far above the default's."""


def flows_of(rows: int) -> pl.DataFrame:
    flows = simulate(max(rows, 20_000), day=7, seed=11)
    return flows.sample(rows, seed=0).sort("time")


def commands(folder: Path) -> None:
    logs, model = [folder / f"{rows}.log" for rows in SIZES], folder / "site.fvm"
    for rows, log in zip(SIZES, logs, strict=True):
        log.write_text(zeek_tsv(flows_of(rows)))
    flowvane.train(simulate(200_000, seed=11)).save(model)
    jobs = {
        "inspect": lambda log: ["inspect", log],
        "convert, Parquet": lambda log: ["convert", log, "-o", folder / "out.parquet"],
        "convert, CSV": lambda log: ["convert", log, "-o", folder / "out.csv"],
        "train": lambda log: ["train", log, "-o", folder / "new.fvm"],
        "score, Parquet": lambda log: ["score", model, log, "-o", folder / "out.parquet"],
        "score, CSV": lambda log: ["score", model, log, "-o", folder / "out.csv"],
        "evaluate": lambda log: ["evaluate", model, log],
        "evaluate --report": lambda log: ["evaluate", model, log, "--report", folder / "out.html"],
        **{
            f"detect --format {form}": lambda log, form=form: ["detect", model, log, "--format", form]
            for form in ("table", "json", "eve", "ecs")
        },
    }
    print("| Command | 1 flow | 1,000 | 1,000, cold cache | 2 million |\n|---|---|---|---|---|")
    for name, job in jobs.items():
        cost_of(*FLOWVANE, *job(logs[1]))
        one, some, many = ("-" if (name, log) == ("train", logs[0]) else cost_of(*FLOWVANE, *job(log)) for log in logs)
        with tempfile.TemporaryDirectory() as cache:
            cold = cost_of(*FLOWVANE, *job(logs[1]), env=os.environ | {"NUMBA_CACHE_DIR": cache})
        print(f"| `{name}` | {one} | {some} | {cold} | {many} |", flush=True)
    compare = cost_of(*FLOWVANE, "compare", logs[1], "--models", "bp,elm,delm,tree")
    print(f"\n`compare` on 1,000 flows: {compare}. `demo`: {cost_of(*FLOWVANE, 'demo')}.\n")


def milliseconds(work: Callable[[], object]) -> str:
    """The second of two turns, where that is affordable."""
    seconds = timed(work)[1]
    seconds = timed(work)[1] if seconds < 2 else seconds
    return f"{1e3 * seconds:,.{1 if seconds < 0.01 else 0}f}"


def models(frames: list[pl.DataFrame]) -> None:
    print(f"| Milliseconds | Train, 1,000 | {SLOW_ROWS:,} | Score, 1 | 1,000 | 2 million |\n|---|---|---|---|---|---|")
    many = flows_of(SLOW_ROWS)
    choices = [{"trainer": name} for name in ("adam", "gd", "rprop", "cg", "lm")]
    for options in choices + [{"model": name} for name in ("elm", "delm", "best", "baseline")]:
        few = milliseconds(partial(flowvane.train, frames[1], **options))
        detector, seconds = timed(partial(flowvane.train, many, **options))
        scoring = (milliseconds(partial(detector.score, frame)) for frame in frames)
        print(
            f"| `{next(iter(options.values()))}` | {few} | {1e3 * seconds:,.0f} | {' | '.join(scoring)} |", flush=True
        )
    encoder, y = estimators.FlowEncoder(pca=32).fit(many.drop("label")), many["label"].to_numpy()
    tables = [frame.drop("label") for frame in (many, *frames)]
    for name in estimators.__all__:
        estimator = getattr(estimators, name)()
        x, *inputs = tables if name == "FlowEncoder" else map(encoder.transform, tables)
        fits = [milliseconds(partial(estimator.fit, x[::step], y[::step])) for step in (SLOW_ROWS // 1_000, 1)]
        apply = getattr(estimator, "predict", None) or estimator.transform
        print(
            f"| `{name}` | {' | '.join(fits + [milliseconds(partial(apply, rows)) for rows in inputs])} |", flush=True
        )


def calls(frames: list[pl.DataFrame], folder: Path) -> None:
    detector, path = flowvane.load(folder / "site.fvm"), folder / "flows"
    print("\n| Milliseconds | 1 flow | 1,000 | 2 million |\n|---|---|---|---|")
    for call in (flowvane.evaluate, flowvane.detect):
        print(f"| `{call.__name__}` | {' | '.join(milliseconds(partial(call, detector, frame)) for frame in frames)} |")
    print(f"| `score`, pandas | {' | '.join(milliseconds(partial(detector.score, f.to_pandas())) for f in frames)} |")
    for name, writer in WRITERS.items():
        cells = []
        for frame in frames:
            path.write_text(writer(frame))
            cells.append(milliseconds(partial(flowvane.read, path)))
        print(f"| `read`, {name} | {' | '.join(cells)} |", flush=True)
    save, load = milliseconds(partial(detector.save, path)), milliseconds(partial(flowvane.load, path))
    print(f"\n`save` takes {save} ms and `load` {load} ms.")


if __name__ == "__main__":
    logging.getLogger("flowvane").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch))
        models(sized := list(map(flows_of, SIZES)))
        calls(sized, Path(scratch))
