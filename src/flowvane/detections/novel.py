"""The baseline's detection: flows that alert, and that resemble no known class of attack.

One flow in a thousand alerts by design. So it takes more to be worth a line: a flow far past the threshold, many flows
to one server, or one that does what no flow of training did.
"""

from collections.abc import Mapping
from typing import Any

import polars as pl

from flowvane.detections.interface import Batch, Explanation, Guide
from flowvane.detections.learned import LearnedDetection, ScoreRange
from flowvane.errors import listed
from flowvane.history.tables import Table
from flowvane.wording import counted, service, size, span

_SERVICE = ["direction", "port", "protocol"]
# Below these, no flow is large, whatever training had.
_LARGE = {"bytes_sent": 1e6, "bytes_received": 1e8, "duration": 3_600.0}
_TIMES_THE_LARGEST = 2
_WEIGHT_OF_A_DEPARTURE = 4.0
_WEIGHT_WITHOUT = 0.4


def _rows(connections: pl.DataFrame) -> pl.DataFrame:
    return connections.select(*_SERVICE, pl.col(*_LARGE).cast(pl.Float64).name.prefix("most_"), is_known=True)


KNOWN_SERVICES = Table(
    "known_services", keys=tuple(_SERVICE), maxima=(*(f"most_{name}" for name in _LARGE), "is_known"), rows_of=_rows
)


class Novel(LearnedDetection):
    name = "novel"
    explained = "novelty"
    learns = (KNOWN_SERVICES,)
    score_range = ScoreRange(lowest=0, rise=2.4, scale=10)
    guide = Guide(
        (
            "The reasons say what is unlike the training logs. Did new software or a new job start then?",
            "Open the host's page to see whether it has other incidents.",
        ),
    )
    # A scan's flows are odd one by one as well, but an odd flow to another target is news.
    absorbed_only_by_same_target = True

    def find(self, batch: Batch) -> pl.DataFrame | None:
        findings = super().find(batch)
        if findings is None:
            return None
        flows = batch.connections.select("peer", *_SERVICE, pl.col(*_LARGE).cast(pl.Float64))[findings["row"]]
        known = self.context.past.get(KNOWN_SERVICES.name)
        flows = flows.join(
            _rows(flows.clear()) if known is None else known, on=_SERVICE, how="left", maintain_order="left"
        )
        is_unseen = pl.col("is_known").is_null() & pl.lit(known is not None)
        past_the_largest = [
            pl.when(pl.col(name) >= (_TIMES_THE_LARGEST * pl.col(f"most_{name}")).clip(least)).then(pl.lit(name))
            for name, least in _LARGE.items()
        ]
        departure = pl.when(is_unseen).then(pl.lit("service")).otherwise(pl.coalesce(past_the_largest))
        margin = pl.col("strength")
        # A model of an earlier release cannot tell.
        without = margin + _WEIGHT_OF_A_DEPARTURE / 2 if known is None else _WEIGHT_WITHOUT * margin
        strength = pl.when(departure.is_not_null()).then(margin + _WEIGHT_OF_A_DEPARTURE)
        return findings.hstack(flows).select(
            "row",
            "kind",
            "flow",
            strength=strength.otherwise(without),
            # Odd flows belong together if they go to one server, or to one service that the network never used.
            subject=pl.concat_str(
                "port", "protocol", pl.when(~is_unseen).then("peer"), separator=" ", ignore_nulls=True
            ),
            facts=pl.struct(*_LARGE, pl.col("^most_.*$"), departure=departure),
        )

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        explanations = super().explain(findings)
        for finding, explanation in zip(findings.iter_rows(named=True), explanations, strict=True):
            if finding.get("facts"):  # Not those from a state file of an earlier release.
                explanation.reasons.insert(0, _description(finding))
        return explanations

    def kind_by_class(self) -> pl.Series:
        return pl.Series([self.name]).extend_constant(None, len(self.model.classes) - 1)

    def general_reason(self, kind: str, direction: str) -> str:
        return "no one value makes it odd, but all of them together"


def _description(finding: Mapping[str, Any]) -> str:
    facts, on = finding["facts"], service(finding["port"], finding["protocol"])
    text = f"{counted(finding['flows'], 'odd flow')} on {on}"
    amounts = {"bytes_sent": ("sent", size), "bytes_received": ("received", size), "duration": ("lasted", span)}
    if did := [f"{verb} {words(facts[name])}" for name, (verb, words) in amounts.items() if facts[name] is not None]:
        text += f"{'; the oddest' if finding['flows'] > 1 else ', which'} {listed(did)}"
    of_training = f"{finding['direction']} flow".removeprefix("unknown ")
    if facts["departure"] == "service":
        return f"{text}; training had no {of_training} on {on}"
    if facts["departure"]:
        verb, words = amounts[facts["departure"]]
        return f"{text}; no {of_training} there in training {verb} over {words(facts['most_' + facts['departure']])}"
    return text
