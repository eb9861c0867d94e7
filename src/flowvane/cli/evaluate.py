"""flowvane evaluate"""

from typing import Any

import flowvane
from flowvane.cli.options import AsJson, Files, Label, ModelPath, Normal
from flowvane.cli.terminal import show, show_json, show_table
from flowvane.errors import listed
from flowvane.wording import decimals, percent


def evaluate(
    model: ModelPath, files: Files, as_json: AsJson = False, label: Label = None, normal: Normal = None
) -> None:
    """Measure a detector on labelled flows."""
    result = flowvane.evaluate(flowvane.load(model), files, label=label, normal=normal)
    (show_json if as_json else show_evaluation)(result)


def show_evaluation(result: dict[str, Any]) -> None:
    show(f"Flows:       {result['rows']:,}")
    show(
        f"Prediction:  accuracy {percent(result['accuracy'])}, macro-F1 {decimals(result['macro_f1'])} "
        f"(always guessing {result['largest_class']}: {percent(result['largest_class_accuracy'])})"
    )
    show(
        f"Alerts:      accuracy {percent(result['alert_accuracy'])}, precision {percent(result['precision'])}, "
        f"recall {percent(result['recall'])}, F1 {decimals(result['f1'])}, AUC {decimals(result['auc'], 4)}"
    )
    show(f"Errors:      false alarms {percent(result['false_alarm_rate'])}, misses {percent(result['miss_rate'])}")
    if result["unseen_classes"]:
        show(f"Classes that training never saw: {listed(result['unseen_classes'], 50)}")
    show()
    show_table(
        ["Class", "Flows", "Precision", "TPR", "FPR", "Alerted", "F1", "AUC"],
        (
            [
                name,
                f"{row['rows']:,}",
                *(percent(row[rate]) for rate in ("precision", "tpr", "fpr", "alerted")),
                *map(decimals, (row["f1"], row["auc"])),
            ]
            for name, row in result["classes"].items()
        ),
    )
    show()
    names, counts = result["confusion_matrix"]["classes"], result["confusion_matrix"]["counts"]
    show_table(
        ["Truth \\ prediction", *map(str, range(1, len(names) + 1))],
        ([f"{n} {name}", *(f"{c:,}" for c in row)] for n, (name, row) in enumerate(zip(names, counts, strict=True), 1)),
    )
