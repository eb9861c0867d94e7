"""`flowvane.read` beside Polars' bare read of the same bytes, and beside zat on Zeek's TSV."""

import contextlib
import gzip
import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl
from peers import timed
from splits import DATA
from zat.log_to_dataframe import LogToDataFrame

import flowvane
from flowvane.simulate.logs import WRITERS
from flowvane.simulate.network import simulate

FLOWS = 1_000_000
BARE: dict[str, Callable[[Path], object]] = {
    "zeek-tsv": partial(pl.read_csv, separator="\t", has_header=False, skip_lines=7, null_values="-", quote_char=None),
    "zeek-json": pl.read_ndjson,
    "suricata": pl.read_ndjson,
    "argus": pl.read_csv,
    "nfdump-csv": partial(pl.read_csv, ignore_errors=True),
    "nfdump-json": pl.read_json,
    "aws-vpc": partial(pl.read_csv, separator=" "),
}
# Real files, their rows repeated to a size worth timing, with the lines of their header.
REAL = {
    "cicflowmeter": ("cicflowmeter/ids2017-MachineLearningCVE-friday-head.csv.gz", 1, 40),
    "nf-dataset": ("nf-bot-iot/NF-BoT-IoT-v2.reduced.csv.gz", 1, 3),
    "arff": ("nsl-kdd/KDDTest+.arff.gz", 44, 40),
}


def fastest(*readers: Callable[[], object]) -> list[float]:
    """The best of five turns each, taken in rotation so that noise falls on all alike."""
    return [min(times) for times in zip(*([timed(reader)[1] for reader in readers] for _ in range(5)), strict=True)]


def row(name: str, path: Path, bare: Callable[[Path], object]) -> None:
    ours, theirs = fastest(partial(flowvane.read, path), partial(bare, path))
    print(
        f"| `{name}` | {path.stat().st_size / 1e6:.0f} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True
    )


def with_zat(path: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        LogToDataFrame().create_dataframe(str(path))


def main() -> None:
    flows = simulate(FLOWS).drop("label")
    print("| Format | MB | flowvane s | Bare Polars s | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "conn.log")
        for name, write in WRITERS.items():
            path.write_text(write(flows))
            row(name, path, BARE[name])
        for name, (file, header, copies) in REAL.items():
            *top, body = gzip.decompress((DATA / file).read_bytes()).split(b"\n", header)
            path.write_bytes(b"\n".join([*top, (body.rstrip() + b"\n") * copies]))
            bare = partial(
                pl.read_csv, has_header=False, skip_lines=header, infer_schema_length=1_000, ignore_errors=True
            )
            row(name, path, bare)
        path.write_text(WRITERS["zeek-tsv"](flows) + "#close\t2026-01-06-00-00-00\n")
        path.write_text(path.read_text().replace("#fields", "#open\t2026-01-05-00-00-00\n#fields", 1))
        ours, theirs = fastest(partial(flowvane.read, path), partial(with_zat, path))
        print(
            f"\nZeek TSV: {theirs / ours:.1f}x as fast as zat's LogToDataFrame ({ours:.2f} s against {theirs:.2f} s)."
        )


if __name__ == "__main__":
    main()
