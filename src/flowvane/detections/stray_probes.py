"""Inbound flows that nothing answered, and that are part of no scan."""

import polars as pl

from flowvane.detections.interface import Batch, Detection, Explanation, Guide, Scope
from flowvane.wording import counted


class StrayProbes(Detection):
    name = "stray probes"
    techniques = ("T1595",)
    scope = Scope.BACKGROUND
    guide = Guide(
        ("This is the Internet's usual noise. Make sure that the ports it tries most are closed.",),
        "spread",
    )

    def find(self, batch: Batch) -> pl.DataFrame:
        return batch.connections.select("row", "probe").filter("probe").select("row", strength=pl.lit(0.0))

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [
            Explanation([f"{counted(flows, 'inbound probe')} that nothing answered: the Internet's background noise"])
            for flows in findings["flows"]
        ]
