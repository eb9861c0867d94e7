"""A small simulated office with a model of three days, for the tests of intrusions and of triage."""

from functools import cache

import numpy as np
import polars as pl

import flowvane
from flowvane.pipeline.setup import DetectOptions, Setup
from flowvane.simulate import routine
from flowvane.simulate.events import HOUR, flows_of, names_of
from flowvane.simulate.network import DAY, FIRST_MIDNIGHT, WORKSTATIONS, simulate

PCS = [str(address) for address in WORKSTATIONS]
ADMIN, HOST, *OTHERS = PCS[20:]
MIDNIGHT = FIRST_MIDNIGHT + 3 * DAY
NOON = MIDNIGHT + 12 * HOUR
STRANGER, CLOUD = "198.18.200.77", "198.18.9.9"


def rng(seed=0):
    return np.random.default_rng(seed)


@cache
def day(number=3):
    midnight = FIRST_MIDNIGHT + number * DAY
    return [
        simulate(8_000, number, attacks=False).drop("label"),
        *routine.administration(ADMIN, OTHERS, midnight, rng(number)),
        *routine.nightly_backup(CLOUD, "store.backups.example", midnight, rng(number)),
        *(part for pc in (HOST, *OTHERS[:3]) for part in routine.working_day(pc, midnight, rng(number))),
    ]


@cache
def model():
    return flowvane.train(flows_of([part for number in range(3) for part in day(number)]))


def engine_of(detector=None, **options):
    return (
        Setup.of(DetectOptions(**options), detector).engine()
        if detector
        else Setup.of(DetectOptions(**options), home_net="10.0.0.0/8").engine()
    )


def incidents_in(events, detector=None, **options):
    engine = engine_of(detector, **options)
    engine.process(flows_of(events))
    if (names := names_of(events)).height:
        engine.process(names)
    return engine.incidents()


def notable(incidents):
    return [(each["kind"], each["host"], each["severity"]) for each in incidents if each["severity"] != "low"]


def shifted(events, days):
    return [part.with_columns(pl.col("time") + pl.duration(days=days)) for part in events]
