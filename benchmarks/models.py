"""The other models beside the default, as means of three seeds."""

from functools import partial

import numpy as np
from classifier import SEEDS, quality
from peers import timed
from splits import SPLITS

import flowvane

MODELS = ("bp", "best", "delm", "elm")


def main() -> None:
    print(f"| Split | {' | '.join(f'`{model}`' for model in MODELS)} |\n" + "|---" * (len(MODELS) + 1) + "|")
    gaps = []
    for name, split in SPLITS.items():
        (train, test), means = split(), {}
        for model in MODELS:
            fits = (timed(partial(flowvane.train, train, model=model, seed=seed)) for seed in SEEDS)
            runs = [
                (*quality(test["label"], detector.score(test)["prediction"]), seconds) for detector, seconds in fits
            ]
            means[model] = np.mean(runs, axis=0)
        cells = (f"{accuracy:.4f}, {f1:.3f}, {seconds:.1f} s" for accuracy, f1, seconds in means.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        gaps.append(means["delm"] - means["bp"])
    accuracy, f1, _ = np.mean(gaps, axis=0)
    print(f"\n`delm` less the default, on average: {100 * accuracy:+.2f} points of accuracy, {f1:+.3f} of macro-F1.")


if __name__ == "__main__":
    main()
