"""`detect` on real logs with their labels stripped."""

import numpy as np
import polars as pl
import splits

import flowvane
from flowvane.simulate.network import attack

CTU_BOT = "147.32.84.165"
MIXED_IN = {"scan": "198.51.100.1", "flood": "198.51.100.2", "password guessing": "198.51.100.3"}


def ctu_13() -> None:
    first, second = (half.drop("label") for half in splits.ctu_13())
    incidents = flowvane.detect(flowvane.train(first, home_net=splits.CTU_HOME), second).incidents
    place, found = next(((n, each) for n, each in enumerate(incidents, 1) if each["host"] == CTU_BOT), (None, None))
    what = f"number {place} ({found['kind']}: {found['reasons'][0]})" if found else "not among them"
    print(f"CTU-13, second half: {len(incidents)} incidents; the infected host is {what}.")


def zeek() -> None:
    train, day = (part.drop("label") for part in splits.zeek_days())
    detector = flowvane.train(train)
    print(f"Zeek 011: {len(flowvane.detect(detector, day).incidents)} incidents.")
    computer, rng = day.filter("src_local")["src_ip"].mode()[0], np.random.default_rng(0)
    for way in ("inbound", "outbound"):
        attacks = []
        for hour, (name, other) in enumerate(MIXED_IN.items(), 1):
            flows = attack(name, day["time"].min().timestamp() + 5 * 3_600 * hour, rng).drop("label")
            source, target = (other, computer) if way == "inbound" else (computer, other)
            attacks.append(flows.with_columns(src_ip=pl.lit(source), dst_ip=pl.lit(target)))
        incidents = flowvane.detect(detector, pl.concat([day, *attacks], how="diagonal").sort("time")).incidents
        involved = set(MIXED_IN.values())
        places = [n for n, each in enumerate(incidents, 1) if involved & {each["host"], each["targets"][0]}]
        kinds = ", ".join(incidents[place - 1]["kind"] for place in places)
        print(
            f"With three simulated {way} attacks mixed in: they are at places {places} of {len(incidents)} ({kinds})."
        )


if __name__ == "__main__":
    ctu_13()
    zeek()
