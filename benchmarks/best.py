"""`--model best` beside the default model, on the five splits."""

from functools import partial
from statistics import mean

from peers import timed
from splits import SPLITS

import flowvane

SEEDS = (0, 1, 2)


def main() -> None:
    print("| Split | Macro-F1, `best` | Default | Accuracy, `best` | Default | Train s, `best` |")
    print("|---" * 6 + "|")
    for name, split in SPLITS.items():
        train, test = split()
        runs = []
        for seed in SEEDS:
            detector, seconds = timed(partial(flowvane.train, train, model="best", seed=seed))
            best, default = flowvane.evaluate(detector, test), flowvane.evaluate(flowvane.train(train, seed=seed), test)
            runs.append((best["macro_f1"], default["macro_f1"], best["accuracy"], default["accuracy"], seconds))
        *scores, seconds = map(mean, zip(*runs, strict=True))
        print(f"| {name} | {' | '.join(f'{score:.4f}' for score in scores)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
