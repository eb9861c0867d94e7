"""The hosts' baseline, on attacks that no detection is named after."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from simulated_office import (
    HOST,
    MIDNIGHT,
    NOON,
    OTHERS,
    PCS,
    STRANGER,
    day,
    engine_of,
    incidents_in,
    model,
    rng,
    shifted,
)

import flowvane
from flowvane.history.conduct import CONDUCT
from flowvane.history.connections import connections_of
from flowvane.history.sketches import different, sketches_of
from flowvane.incidents.lifecycle import Lifecycle
from flowvane.ml.excess import distances, fit_whitening
from flowvane.pipeline.state_file import load_state, save_state
from flowvane.simulate import intrusion
from flowvane.simulate.events import HOUR, at_random, connect, flows_of
from flowvane.simulate.flows import Traffic
from flowvane.simulate.network import DAY
from flowvane.simulate.routine import FILE_SERVER, WEB_SERVER
from flowvane.simulate.story import write_logs

QUERY = Traffic(7_001, None, 0.5, 900, 30_000)
FILES = Traffic(445, "smb", 1, 4_000, 30_000)


def survey(host=HOST):
    """It reads a service of twelve PCs that nobody reads, and none refuses."""
    return [connect(QUERY, at_random(NOON, 1_800, 12, rng()), host, PCS[:12], rng())]


def crawl(host=HOST, start=NOON, seconds=1_800, traffic=FILES):
    """It opens far more files than ever, each in the usual way."""
    return [connect(traffic, at_random(start, seconds, 1_000, rng()), host, FILE_SERVER, rng())]


def departures(events, detector=None, **options):
    """Those of the PCs. The file server's backup is twice its usual size on this day."""
    incidents = [each for each in incidents_in(events, detector or model(), **options) if each["host"] != FILE_SERVER]
    return [each for each in incidents if each["kind"] == "novel" and "odd flow" not in each["reasons"][0]]


def test_new_peers_are_one_incident_that_names_them():
    incident, noise = incidents_in(day() + survey(), model())
    assert (incident["kind"], incident["host"], incident["severity"]) == ("novel", HOST, "medium")
    assert (incident["target_count"], incident["ports"], noise["kind"]) == (12, [7_001], "stray probes")
    assert incident["reasons"][0] == "called 12 hosts inside for the first time in an hour; in training it had none"


def test_what_is_spread_over_a_day_shows_in_the_day():
    (incident,) = departures(day() + crawl(start=MIDNIGHT, seconds=DAY), only="novel")
    assert (incident["host"], incident["targets"][0], incident["ports"][0]) == (HOST, FILE_SERVER, 445)
    assert " connections inside in a day; its most in training was " in incident["reasons"][0]


def test_what_every_host_does_at_once_is_no_departure():
    assert departures(day() + [part for pc in PCS for part in crawl(pc)], only="novel") == []


def test_a_quiet_day_is_no_departure():
    assert departures([part.gather_every(10) for part in day()]) == []


def test_a_host_that_training_never_saw_is_low():
    (incident,) = departures(day() + survey("10.0.1.222"))
    assert incident["severity"] == "low"
    assert "training had no flows from this host" in incident["reasons"][0]


def test_a_named_incident_covers_only_its_own_side():
    upload = intrusion.exfiltration(HOST, STRANGER, np.array([NOON]), 5e9, rng())
    assert len(departures(day() + upload + survey(), only="novel")) == 2
    assert [each["direction"] for each in departures(day() + upload + survey())] == ["internal"]


@cache
def habitual():
    """One host crawls on every day of training, and another surveys on one."""
    habit = [part for days in (-3, -2, -1) for part in shifted(crawl(OTHERS[0], traffic=QUERY), days)]
    return flowvane.train(flows_of([*day(0), *day(1), *day(2), *habit, *shifted(survey(), -2)]))


def test_training_learns_a_habit_and_not_an_attack():
    events = day() + crawl(OTHERS[0], traffic=QUERY) + survey()
    assert {each["host"] for each in departures(events, only="novel")} == {HOST, OTHERS[0]}
    assert [each["host"] for each in departures(events, habitual(), only="novel")] == [HOST]


def test_logs_under_a_day_teach_nothing_of_hosts():
    flows = flows_of(day(0))
    assert departures(day() + survey(), flowvane.train(flows.filter(pl.col("time").dt.hour() < 12))) == []


def test_look_ups_are_judged_only_where_training_had_some(tmp_path):
    def looking_up(count, start):
        return intrusion.generated_domains(
            HOST, intrusion.random_domains(count, rng()), at_random(start, HOUR, count, rng()), rng()
        )

    def reasons(detector):
        return [
            text
            for each in departures(day() + looking_up(200, NOON), detector, only="novel")
            for text in each["reasons"]
        ]

    write_logs([*day(1), *day(2), *looking_up(2, NOON - DAY)], tmp_path / "logs")
    assert "names that did not exist in an hour" in reasons(flowvane.train(tmp_path / "logs"))[0]
    assert not [text for text in reasons(model()) if "looked up" in text]


def test_the_incidents_are_the_same_after_a_restart_in_mid_hour(tmp_path):
    events = day() + survey() + crawl(OTHERS[1])
    flows = flows_of(events).sample(fraction=1, shuffle=True, seed=0)
    first, second = engine_of(model(), only="novel"), engine_of(model(), only="novel")
    first.process(flows.head(5_000))
    save_state(tmp_path / "state", {}, first, Lifecycle())
    load_state(tmp_path / "state", second)
    second.process(flows.slice(5_000))
    expected = departures(events, only="novel")
    assert len(expected) == 2
    assert all(each in second.incidents() for each in expected)


def test_a_full_table_is_the_same_however_it_was_filled():
    table = replace(CONDUCT, most_rows=300, most_hours=100)
    connections = connections_of(flows_of(day(0) + day(1) + day(2)), None).sample(fraction=1, shuffle=True, seed=0)
    whole, in_parts = table.merge([table.rows_of(connections)]), table.rows_of(connections.clear())
    for part in connections.iter_slices(3_000):
        in_parts = table.merge([in_parts, table.rows_of(part)])
    assert (whole.height, whole["is_day"].sum()) == (300, 200)
    assert_frame_equal(whole, in_parts, check_row_order=False)


@pytest.mark.parametrize("count", [3, 100, 10_000])
def test_a_sketch_counts_to_within_a_third(count):
    hashes = rng().integers(2**64, size=(100, count), dtype=np.uint64)
    sketches = pl.Series([np.bitwise_or.reduce(sketches_of(each)) for each in hashes], dtype=pl.UInt64)
    assert np.median(abs(pl.select(different(pl.lit(sketches))).to_numpy() / count - 1)) < 1 / 3


def test_an_excess_that_training_often_had_counts_for_less():
    whitening = fit_whitening(rng().exponential(0.5, (200, 1)) * [1, 1, 0])
    together, alone = distances(np.array([[2.0, 2, 0], [2, 0, 0]]), whitening)
    assert 1.5 * together < alone


def test_a_busy_server_joins_no_crowd_of_outsiders():
    busy = intrusion.request_flood(WEB_SERVER, at_random(NOON, 600, 6_000, rng()), 2_000, rng())
    odd = [
        connect(Traffic(4_444, None, 9, 5e6, 9), NOON + 5 * HOUR, f"198.18.7.{n}", WEB_SERVER, rng()) for n in range(4)
    ]
    assert WEB_SERVER in [each["host"] for each in departures(day() + busy + odd, only="novel")]
