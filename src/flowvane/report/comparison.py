"""The page of `flowvane compare`."""

from collections.abc import Callable

from flowvane.errors import listed
from flowvane.report import parts
from flowvane.report.page import Bullets, Cell, Page, Section, Table
from flowvane.report.parts import Result
from flowvane.wording import counted, decimals, percent, seconds

_SPLITS = {
    "given": "a separate test set",
    "random": "a random split with duplicates on one side",
    "time": "a split by time",
    "host": "a split by source host",
}
# Each with its title, its form, and whether more is better.
_COLUMNS: dict[str, tuple[str, Callable[[float], str], bool]] = {
    "accuracy": ("Accuracy", percent, True),
    "macro_f1": ("Macro-F1", decimals, True),
    "auc": ("AUC", lambda value: decimals(value, 4), True),
    "recall": ("Attacks caught", percent, True),
    "held_out_recall": ("Held-out class caught", percent, True),
    "alerts_per_million_benign": ("False alerts per million", lambda value: f"{value:,.0f}", False),
    "train_seconds": ("Training", seconds, False),
    "score_seconds": ("Scoring", lambda value: f"{1000 * value:,.0f} ms", False),
}


def comparison_page(result: Result) -> Page:
    settings = result["settings"]
    models = {name: model for name, model in result["models"].items() if model["runs"]}
    leader = _best(models, "macro_f1")
    notes = [
        f"{name}: {model['about']}"
        + (f"; fitted on a subsample of {model['subsample']:,} rows" if model["subsample"] else "")
        for name, model in models.items()
    ]
    failures = [
        f"{name} failed at {failure}" for name, model in result["models"].items() for failure in model["failures"]
    ]
    first_run = models[leader]["runs"][0]
    fits = {f"Training: {name}": model["fits"][0] for name, model in models.items() if len(model.get("fits", ())) == 1}
    pca = next((model["pca"] for model in models.values() if "pca" in model), None)
    return Page(
        f"Comparison of {counted(len(result['models']), 'model')}",
        f"{listed(file['name'] for file in result['files'])}: {result['train_rows']:,} training and "
        f"{result['test_rows']:,} "
        f"test flows, {_SPLITS[settings['split']]}, {counted(settings['seeds'], 'seed')}",
        _verdict(result, models, leader) + failures[:3],
        [
            Section("Results", [_results(models, settings), Bullets(notes + failures)]),
            Section(
                "Classes", [_per_class(models), parts.confusion_table(first_run, f" of {leader}, first seed")], False
            ),
            Section("Curves", parts.alert_curves({name: model["curves"] for name, model in models.items()}), False),
            *([Section("Training", [parts.training_charts(fits, pca)], False)] if pca else []),
            parts.audit_section(result["audit"]),
            parts.provenance_section(result),
        ],
    )


def _best(models: Result, figure: str) -> str:
    sign = 1 if _COLUMNS[figure][2] else -1
    return max(
        (name for name in models if models[name][figure]), key=lambda n: sign * models[n][figure]["mean"], default=""
    )


def _verdict(result: Result, models: Result, leader: str) -> list[str]:
    top = models[leader]["macro_f1"]
    lines = [
        f"{leader} has the best macro-F1, {decimals(top['mean'])}, at {percent(models[leader]['accuracy']['mean'])} "
        "accuracy."
    ]
    close = [name for name, model in models.items() if name != leader and model["macro_f1"]["max"] >= top["min"]]
    if close and result["settings"]["seeds"] > 1:
        lines.append(f"Its range over the seeds overlaps that of {listed(close)}, so that lead is not firm.")
    for figure, what in (
        ("recall", "attack flows"),
        ("held_out_recall", f"flows of the held-out class {result['settings']['hold_out']}"),
    ):
        if name := _best(models, figure):
            cost = models[name]["alerts_per_million_benign"]
            at = f", at {cost['mean']:,.0f} false alerts per million benign flows" if cost else ""
            lines.append(f"{name} alerts on the most {what}: {percent(models[name][figure]['mean'])}{at}.")
    return lines + parts.audit_warning(result["audit"])


def _results(models: Result, settings: Result) -> Table:
    columns = {figure: best for figure in _COLUMNS if (best := _best(models, figure))}
    rows: list[list[str | Cell]] = [
        [
            name,
            *(parts.with_spread(model[figure], _COLUMNS[figure][1], best == name) for figure, best in columns.items()),
        ]
        for name, model in models.items()
    ]
    caption = (
        f"Means and standard deviations over the seeds. Every threshold is set for {percent(settings['false_alarms'])} "
        f"false alarms ({1e6 * settings['false_alarms']:,.0f} per million), on benign rows that the model did not see."
    )
    return Table(["Model", *(_COLUMNS[figure][0] for figure in columns)], rows, caption)


def _per_class(models: Result) -> Table:
    runs = {name: model["runs"][0]["classes"] for name, model in models.items()}
    rows = []
    for name, row in next(iter(runs.values())).items():
        scores = [run.get(name, {}).get("f1") for run in runs.values()]
        top = max(score or 0 for score in scores)
        rows.append(
            [Cell(name), Cell(f"{row['rows']:,}"), *(Cell(decimals(s), strong=bool(s) and s == top) for s in scores)]
        )
    return Table(["Class", "Flows", *runs], rows, "F1 per class, first seed.")
