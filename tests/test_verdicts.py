"""What verdicts and stored rules do to past incidents and to later runs, and what they must leave alone."""

import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from simulated_office import MIDNIGHT, rng
from stored_office import ANN, BOB, EVE, IMPLANT, SERVER, UPDATER, Site, beacon, scan, shown

from flowvane.detections.registry import kind_names
from flowvane.errors import FlowvaneError
from flowvane.incidents.allow import parse_rule, wholly_allowed
from flowvane.incidents.proposals import narrowest_rule
from flowvane.schema.verdicts import Footprint, Server
from flowvane.simulate import intrusion
from flowvane.simulate.network import DAY
from flowvane.store.inbox import details_of
from flowvane.store.rules import add_rule, remove_rule, rules, would_hide
from flowvane.store.verdicts import judge, withdraw

KINDS = kind_names()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def judge_all(site, judgement, **wanted):
    return site.do(judge, [each.record["id"] for each in site.stored(**wanted)], judgement)


def upload(host, day, size, server=UPDATER):
    return intrusion.exfiltration(host, server[0], np.array([MIDNIGHT + day * DAY + 7_200.0]), size, rng(), server[1])


def test_a_benign_service_is_so_on_other_hosts_and_undo_brings_it_back(site):
    site.hunt(beacon(ANN, *UPDATER) + beacon(BOB, *UPDATER))
    assert site.seen() == [("beacon", ANN), ("beacon", BOB)]
    (number,) = judge_all(site, "benign", host=ANN)
    assert site.seen() == []
    assert [each.hidden_by_verdict.number for each in site.stored("hidden")] == [number]

    later = site.logs(beacon(EVE, "198.18.2.2", "eu.agentcorp.example", day=1))
    result = site.hunt(later)
    assert (result.incidents, result.summary["like_benign"], site.seen()) == ([], 1, [])
    site.do(withdraw, [number])
    assert site.seen() == [("beacon", ANN), ("beacon", BOB), ("beacon", EVE)]
    assert shown(site.hunt(later)) == [("beacon", EVE)]


def test_a_real_beacon_shows_on_the_judged_host_even_at_the_updaters_pace(site):
    site.hunt(beacon(ANN, *UPDATER))
    judge_all(site, "benign")
    later = [part.filter(part["time"].dt.hour() > 1) for part in beacon(ANN, *IMPLANT, day=1)]
    (incident,) = site.hunt(beacon(ANN, *UPDATER, day=1) + later).incidents
    assert (incident["names"], incident["severity"]) == ([IMPLANT[1]], "high")
    (stored,) = site.stored()
    assert (stored.record["names"], stored.came_back) == ([IMPLANT[1]], "it has reached other servers")

    judge_all(site, "attack")
    assert shown(site.hunt(beacon(BOB, *UPDATER, day=2))) == []


def test_a_benign_address_is_so_only_on_its_port_and_for_its_kind(site):
    site.hunt(beacon(ANN, UPDATER[0]))
    judge_all(site, "benign")
    events = (
        beacon(ANN, UPDATER[0], day=1)
        + beacon(BOB, UPDATER[0], day=1, port=4444)
        + upload(EVE, 1, 3e9, (UPDATER[0], None))
    )
    assert shown(site.hunt(events)) == [("beacon", BOB), ("exfiltration", EVE)]


def test_a_habit_is_one_hosts_with_the_same_servers_and_not_much_worse(site):
    site.hunt(scan(ANN) + upload(ANN, 0, 2e8))
    assert len(judge_all(site, "benign")) == 2
    assert shown(site.hunt(scan(ANN, day=7) + upload(ANN, 7, 2.5e8))) == []
    assert shown(site.hunt(scan(BOB, day=8) + upload(BOB, 8, 2e8))) == [("exfiltration", BOB), ("port scan", BOB)]
    elsewhere = scan(ANN, "10.0.0.6", day=9) + upload(ANN, 9, 2e8, IMPLANT)
    assert shown(site.hunt(elsewhere)) == [("exfiltration", ANN), ("port scan", ANN)]
    assert shown(site.hunt(upload(ANN, 20, 2e10))) == [("exfiltration", ANN)]


def test_an_attack_raises_the_same_channel_elsewhere_and_outweighs_a_benign_verdict(site):
    weak = site.logs(beacon(EVE, *IMPLANT, day=1, hours=1, sleep=500))
    assert shown(site.hunt(weak)) == []
    site.hunt(beacon(ANN, *IMPLANT) + beacon(BOB, *IMPLANT))
    bobs = site.stored(host=BOB)[0].record
    judge_all(site, "benign", host=ANN)
    site.do(judge, [bobs["id"]], "attack")
    (raised,) = site.hunt(weak).incidents
    assert raised["score"] == bobs["score"]
    assert raised["reasons"][-1] == f"the same on {BOB} was judged an attack"


def test_a_judged_attack_comes_back_if_it_goes_on(site):
    site.hunt(beacon(ANN, *IMPLANT))
    judge_all(site, "attack")
    site.hunt(beacon(ANN, *IMPLANT, day=2))
    assert [each.came_back for each in site.stored()] == ["it has gone on for another day"]


def test_undo_brings_back_the_verdict_before_and_a_bad_id_changes_nothing(site):
    (incident,) = site.hunt(scan(ANN)).incidents
    site.do(judge, [incident["id"]], "attack", "first")
    site.do(withdraw, site.do(judge, [incident["id"]], "benign", "second"))
    with pytest.raises(FlowvaneError, match="no incident 'nonsense'"):
        site.do(judge, [incident["id"], "nonsense"], "benign")
    assert [(each.state, each.verdict.note) for each in site.stored(None)] == [("attack", "first")]


def test_the_proposed_rule_hides_its_incident_alone_until_it_expires_or_is_removed(site, monkeypatch):
    logs = site.logs(beacon(ANN, *UPDATER) + beacon(BOB, *UPDATER) + scan(EVE))
    everything = shown(site.hunt(logs))
    proposals = {}
    for stored in site.stored():
        proposals[stored.record["host"]] = text = narrowest_rule(
            stored.record["kind"], site.do(details_of, stored.number)[0]
        )
        assert site.do(would_hide, text, KINDS) == [stored.number]
    assert proposals[ANN] == f"beacon from {ANN} to {UPDATER[1]} port 443"
    site.do(add_rule, proposals[ANN], KINDS, expires_at=datetime.now(UTC) + timedelta(days=1))
    lasting = site.do(add_rule, proposals[EVE], KINDS)
    assert site.seen() == shown(site.hunt(logs)) == site.seen() == [("beacon", BOB)]
    assert [rule.hidden for rule in site.do(rules)] == [1, 1]

    site.do(remove_rule, lasting)
    assert site.seen() == [("beacon", BOB), ("port scan", EVE)]
    tomorrow = time.time() + DAY + 1
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert shown(site.hunt(logs)) == site.seen() == everything


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("to agentcorp.example", [ANN, BOB]),
        ("to gentcorp.example", []),
        ("10.0.1.12/30", [BOB, EVE]),
        ("10.0.1.1", []),
        ("from 10.0.0.0/8 to 198.18.0.0/15 port 443", [ANN, BOB]),
        (f"to {SERVER} port 1-100", []),
        ("from 0.0.0.0/0 port scan", [EVE]),
    ],
)
def test_a_rule_hides_past_incidents_only_if_it_covers_them_whole(three_incidents, text, hosts):
    numbers = three_incidents.do(would_hide, text, KINDS)
    assert sorted(each.record["host"] for each in three_incidents.stored(numbers=numbers)) == hosts


@pytest.fixture(scope="module")
def three_incidents(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("rules"))
    site.hunt(beacon(ANN, *UPDATER) + beacon(BOB, *UPDATER) + scan(EVE))
    return site


def test_an_allow_file_takes_its_incidents_out_of_the_inbox(site, write):
    logs = site.logs(beacon(ANN, *UPDATER) + beacon(BOB, *IMPLANT))
    site.hunt(logs)
    site.hunt(logs, allow=write("to agentcorp.example", "allow.txt"))
    assert (site.seen(), site.seen("hidden")) == ([("beacon", BOB)], [("beacon", ANN)])


@pytest.mark.parametrize(
    ("hosts", "servers", "ports", "expected"),
    [
        ([ANN], [("1.2.3.4", "a.example 0.0.0.0/0", "a.example")], [80], f"from {ANN} to 1.2.3.4 port 80"),
        ([ANN], [("1.2.3.4", f"{n}.eu.a.example", "a.example") for n in range(30)], [0], f"from {ANN} to eu.a.example"),
        ([ANN], [(f"10.0.2.{n}",) for n in range(3, 60)], range(20, 90), f"from {ANN} to 10.0.2.0/26 port 20-89"),
        ([f"{n}.1.1.1" for n in range(1, 30)], [(SERVER,)], [22], f"to {SERVER} port 22"),
        (["fd00::1"], [(f"2001:db8::{n}",) for n in range(10)], [22], "from fd00::1 to 2001:db8::/124 port 22"),
    ],
)
def test_a_proposal_covers_its_incident_and_takes_no_orders_from_a_name(hosts, servers, ports, expected):
    footprint = Footprint(hosts, [Server(*each) for each in servers], list(ports), "flood")
    assert narrowest_rule("flood", footprint) == f"flood {expected}"
    assert wholly_allowed(["flood"], [footprint], {7: parse_rule(f"flood {expected}", KINDS, "")}) == [7]
