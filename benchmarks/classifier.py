"""The default model beside XGBoost: accuracy, training time and scoring speed, in one run."""

from functools import partial
from statistics import geometric_mean, mean, median

import polars as pl
from peers import Boosted, timed
from sklearn.metrics import accuracy_score, f1_score
from splits import SPLITS

import flowvane

SEEDS = (0, 1, 2)
SCORED_ROWS = 1_000_000


def quality(truth: pl.Series, predicted: pl.Series) -> tuple[float, float]:
    return accuracy_score(truth, predicted), f1_score(truth, predicted, average="macro")


def main() -> None:
    print("| Split | Accuracy | XGBoost | Macro-F1 | XGBoost | Train s | XGBoost | Million rows/s | XGBoost |")
    print("|---" * 9 + "|")
    training, scoring = {}, {}
    for name, split in SPLITS.items():
        train, test = split()
        many = test.sample(SCORED_ROWS, with_replacement=True, seed=0)
        flowvane.train(train.sample(2000, seed=0), false_alarms=0.1).score(test.head())  # loads the compiled kernels
        runs = []
        for seed in SEEDS:
            ours, our_fit = timed(partial(flowvane.train, train, seed=seed))
            theirs, their_fit = timed(partial(Boosted, train, seed))
            our_scoring, their_scoring = timed(partial(ours.score, many))[1], timed(partial(theirs.predict, many))[1]
            a, b = quality(test["label"], ours.score(test)["prediction"]), quality(test["label"], theirs.predict(test))
            runs.append((a[0], b[0], a[1], b[1], our_fit, their_fit, our_scoring, their_scoring))
        columns = list(zip(*runs, strict=True))
        fits, scorings = [median(c) for c in columns[4:6]], [median(c) for c in columns[6:]]
        training[name], scoring[name] = fits[1] / fits[0], scorings[1] / scorings[0]
        cells = [f"{mean(c):.4f}" for c in columns[:2]] + [f"{mean(c):.3f}" for c in columns[2:4]]
        cells += [f"{seconds:.2f}" for seconds in fits] + [f"{SCORED_ROWS / 1e6 / seconds:.2f}" for seconds in scorings]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for title, ratios in (("Training", training), ("Scoring", scoring)):
        each = ", ".join(f"{name} {ratio:.1f}x" for name, ratio in ratios.items())
        print(f"\n{title}: {geometric_mean(ratios.values()):.1f}x XGBoost's speed, as a geometric mean ({each}).")


if __name__ == "__main__":
    main()
