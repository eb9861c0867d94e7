"""Whole processes beside their peers: start-up, and `score` beside a script of Polars and XGBoost."""

import json
import sys
import tempfile
from pathlib import Path

from peers import Boosted
from processes import FLOWVANE, Cost, cost_of
from splits import SPLITS

import flowvane

SCRIPT = """
import json, sys
import polars as pl, xgboost
booster, values = xgboost.Booster(model_file=sys.argv[1]), json.load(open(sys.argv[2]))
flows, classes = pl.read_csv(sys.argv[3], infer_schema_length=10_000), pl.Series(values.pop("label"))
codes = [pl.col(name).cast(pl.Enum(known), strict=False).to_physical() for name, known in values.items()]
x = flows.drop("label").with_columns(codes).cast(pl.Float32).to_numpy()
p = booster.inplace_predict(x, validate_features=False)
pl.DataFrame({"prediction": classes.gather(p.argmax(axis=1)), "probability": p.max(axis=1)}).write_parquet(sys.argv[4])
"""
IMPORTS = [sys.executable, "-c", "import polars, numba"]


def best_of(turns: int, *commands: list[object]) -> list[Cost]:
    return [min(costs) for costs in zip(*([cost_of(*each) for each in commands] for _ in range(turns)), strict=True)]


def main(folder: Path) -> None:
    model, flows, out = folder / "model.fvm", folder / "flows.csv", folder / "out.parquet"
    score = [*FLOWVANE, "score", model, flows, "-o", out]
    print("| A million rows of | `flowvane score` | Polars and XGBoost | Ratio |\n|---|---|---|---|")
    for name, split in SPLITS.items():
        train, test = split()
        flowvane.train(train).save(model)
        peer = Boosted(train)
        peer.model.get_booster().save_model(folder / "trees.ubj")
        values = {column: enum.categories.to_list() for column, enum in (peer.enums | {"label": peer.classes}).items()}
        (folder / "values.json").write_text(json.dumps(values))
        test.sample(1_000_000, with_replacement=True, seed=0).write_csv(flows)
        ours, theirs = best_of(
            2, score, [sys.executable, "-c", SCRIPT, folder / "trees.ubj", folder / "values.json", flows, out]
        )
        print(f"| {name} | {ours} | {theirs} | {theirs.seconds / ours.seconds:.1f}x |", flush=True)
    test.head(1_000).write_csv(flows)
    imports, *ours = best_of(9, IMPORTS, [*FLOWVANE, "--help"], score)
    print(f"\n`import polars, numba` takes {imports.seconds:.2f} s.")
    for name, cost in zip(("`--help`", "`score` on 1,000 rows"), ours, strict=True):
        print(f"{name}: {cost.seconds:.2f} s, or {cost.seconds / imports.seconds:.2f} times that.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
