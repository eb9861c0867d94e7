"""flowvane demo"""

import flowvane
from flowvane.cli.presenting import show_page
from flowvane.cli.terminal import show, show_table
from flowvane.cli.train import show_training


def demo() -> None:
    """Run the whole job on a simulated network."""
    import polars as pl

    from flowvane.report.evaluation import evaluation_page
    from flowvane.simulate.network import simulate

    show("This network is simulated: an office of 60 computers, with four kinds of attack. Real traffic is harder.")
    show()
    show("Training on Monday's flows")
    detector = flowvane.train(simulate(day=0))
    show_training(detector)
    show()
    tuesday = simulate(day=1)
    result = flowvane.evaluate(detector, tuesday) | {"files": ["Tuesday"]}
    show_page(evaluation_page(result, detector.training, "that model"))
    show()
    show("Tuesday's alerts, by host")
    alerts = tuesday.hstack(detector.score(tuesday)).filter("alert", pl.col("prediction") != "normal")
    groups = alerts.group_by("src_ip", "prediction").agg(pl.col("time").min().dt.to_string("%H:%M:%S"), pl.len())
    show_table(["Host", "Kind", "First seen", "Flows"], groups.sort("len", "src_ip", descending=True).head(8).rows(), 3)
