"""`train --store`, on a simulated office whose attacks were found by `hunt` and then judged."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from distributed import Client
from polars.testing import assert_frame_equal
from simulated_office import HOST, MIDNIGHT, NOON, OTHERS, STRANGER, rng, shifted

import flowvane
from flowvane.compute import frames, spill
from flowvane.history.known import destination_ids
from flowvane.pipeline import sampling
from flowvane.pipeline.verdict_labels import VerdictLabels
from flowvane.schema.verdicts import Footprint, Server, Verdict
from flowvane.simulate import intrusion, routine, windows
from flowvane.simulate.channels import call_times, calls, name_events
from flowvane.simulate.events import HOUR, at_random, flows_of, named, names_of, queries, resolve
from flowvane.simulate.logs import zeek_name_logs, zeek_tsv
from flowvane.simulate.network import DAY, simulate
from flowvane.store.database import open_store
from flowvane.store.verdicts import judge

UPLOADER, MOVER, TUNNELLER, SCANNER, SPRAYER, *TARGETS = OTHERS[:11]
DROP, PROXY = "198.18.201.5", "10.0.0.99"
C2_DOMAIN, TUNNEL_DOMAIN = "quietharbor.net", "paleorchard.com"
BEACON = calls(HOST, [STRANGER], call_times(MIDNIGHT + 8 * HOUR, 10, 120, 0.2, rng())).with_columns(
    service=pl.lit("ssl")
)
TUNNEL_TIMES = at_random(NOON, HOUR, 600, rng())
ATTACKS = {
    ("beacon", HOST): named(BEACON, f"cdn.{C2_DOMAIN}", rng()),
    ("exfiltration", UPLOADER): intrusion.exfiltration(UPLOADER, DROP, at_random(NOON, HOUR, 9, rng()), 4e9, rng()),
    ("lateral movement", MOVER): intrusion.fan_out(MOVER, TARGETS, NOON, 40, rng(), windows.remote_service),
    ("dns tunnel", TUNNELLER): intrusion.dns_tunnel(
        intrusion.BULK_TUNNEL, TUNNELLER, [TUNNEL_DOMAIN], TUNNEL_TIMES, rng()
    ),
    ("password guessing", SPRAYER): intrusion.kerberos_spraying(SPRAYER, at_random(NOON, 60, 300, rng()), rng()),
}
SCAN = intrusion.port_scan(SCANNER, routine.FILE_SERVER, at_random(NOON, 30, 400, rng()), rng())


def ordinary_day(number):
    midnight = MIDNIGHT + (number - 3) * DAY
    return [
        simulate(3_000, number, attacks=False).drop("label"),
        *(part for seed, pc in enumerate(TARGETS) for part in routine.working_day(pc, midnight, rng([number, seed]))),
        *resolve(queries(at_random(midnight + 12 * HOUR, HOUR, 50, rng()), TUNNELLER, "www.wikipedia.org"), rng()),
    ]


def write_logs(events, folder):
    folder.mkdir()
    for name, text in {"conn.log": zeek_tsv(flows_of(events)), **zeek_name_logs(names_of(events))}.items():
        (folder / name).write_text(text)
    return folder


def scores_in(detector, logs):
    incidents = flowvane.detect(detector, logs, incidents_per_day=1_000).incidents
    return {(each["kind"], each["host"]): each["score"] for each in reversed(incidents)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    attacks = [part for events in ATTACKS.values() for part in events]
    before = write_logs(ordinary_day(1) + ordinary_day(2), folder / "before")
    today = write_logs(ordinary_day(3) + attacks + SCAN, folder / "today")
    store = folder / "site.db"
    ids = {(each["kind"], each["host"]): each["id"] for each in flowvane.hunt([before, today], store=store).incidents}
    with open_store(store) as opened:
        judge(opened, [ids[attack] for attack in ATTACKS], "attack")
        judge(opened, [ids["port scan", SCANNER]], "benign")
    return SimpleNamespace(
        logs=[before, today],
        store=store,
        clean_day=write_logs(ordinary_day(4), folder / "clean"),
        tomorrow=write_logs(ordinary_day(4) + shifted(attacks, 1), folder / "tomorrow"),
        never_attacked=flowvane.train(before),
        untaught=flowvane.train([before, today]),
        taught=flowvane.train([before, today], store=store),
    )


def test_a_judged_attack_is_as_strong_tomorrow_as_if_training_had_never_seen_it(site):
    fresh, untaught, taught = (
        scores_in(each, site.tomorrow) for each in (site.never_attacked, site.untaught, site.taught)
    )
    for attack in ATTACKS:
        assert taught[attack] == pytest.approx(fresh[attack], abs=0.3)
    for attack in ("beacon", HOST), ("lateral movement", MOVER):
        assert untaught.get(attack, 0) < taught[attack] - 1


def test_the_model_does_not_remember_an_attacks_destinations(site):
    ids = destination_ids(pl.Series([STRANGER, C2_DOMAIN, DROP, TUNNEL_DOMAIN, "wikipedia.org"]))
    assert ids.is_in(site.untaught.destinations["id"].implode()).all()
    assert ids.is_in(site.taught.destinations["id"].implode()).to_list() == [False, False, False, False, True]


def test_nor_does_it_remember_an_upload_as_its_hosts_habit(site):
    assert UPLOADER in site.untaught.past["known_uploads"]["host"]
    assert UPLOADER not in site.taught.past["known_uploads"]["host"]


def test_a_hosts_usual_conduct_has_what_was_judged_benign_and_no_attack(site):
    def most(detector, host, measure):
        return detector.past["conduct_levels"].filter(host=host)[f"usual_{measure}"].max()

    assert most(site.taught, UPLOADER, "sent") < 1e9 < most(site.untaught, UPLOADER, "sent")
    assert most(site.untaught, SCANNER, "failed") < 100 < most(site.taught, SCANNER, "failed")
    assert most(site.taught, TUNNELLER, "peers") < 100


def test_only_a_tunnels_own_look_ups_are_labelled(site):
    rows = site.taught.training["verdicts"]["rows"]
    assert (rows["dns tunnel"], rows["beacon"], rows["exfiltration"]) == (len(TUNNEL_TIMES), BEACON.height, 9)


def test_what_was_judged_benign_is_learned_though_it_is_suspect(site):
    scan = flows_of(SCAN)
    assert site.untaught.score(scan)["alert"].mean() > 0.5
    assert site.taught.score(scan)["alert"].mean() < 0.05


def test_a_clean_day_gets_no_incident_from_the_classifier(site):
    assert "password guessing" not in site.taught.classes  # A guess is the same flow as a mistyped password.
    assert set(scores_in(site.taught, site.clean_day)) <= set(scores_in(site.never_attacked, site.clean_day))


def test_past_memory_and_on_a_cluster_the_same_flows_are_labelled(site, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 6_000)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 100_000)
    monkeypatch.setattr(frames, "_BATCH_ROWS", 5_000)
    before, today = site.logs
    files = [today / "dns.log", *before.iterdir(), today / "conn.log"]  # The names go to another worker than the flows.
    with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        detector = flowvane.train(files, store=site.store, client=client, model="baseline")
    assert "sample_rows" in detector.training
    assert detector.training["verdicts"] == site.taught.training["verdicts"]
    assert_frame_equal(detector.past["known_internal"], site.taught.past["known_internal"])


@pytest.mark.parametrize(
    ("own", "options", "normal"),
    [(("0", "1"), {}, "0"), (("ok", "Exfiltration"), {"normal": "ok"}, "ok"), ((None, "worm"), {"normal": "-"}, "-")],
    ids=["numbers", "named", "blank"],
)
def test_the_flows_own_labels_win_and_keep_their_classes(site, own, options, normal):
    benign, attack = (pl.lit(label, pl.String) for label in own)
    label = pl.when(src_ip=HOST, dst_ip=STRANGER).then(attack).when(pl.col("src_ip").is_in(TARGETS)).then(benign)
    flows = flowvane.read(site.logs[1]).with_columns(label=label)
    record = flowvane.train(flows, store=site.store, model="baseline", **options).training
    assert "beacon" not in record["verdicts"]["rows"]
    assert record["verdicts"]["rows"][normal] == site.taught.training["verdicts"]["rows"]["normal"]
    assert record["rows"][own[1]] == BEACON.height + 9 * (own[1] == "Exfiltration")
    assert sum(record["rows"].values()) == flows.height


def verdict(judgement, kind, servers, port, start=NOON, is_indirect=False):
    first, last = (datetime.fromtimestamp(second, UTC) for second in (start, start + HOUR))
    footprint = Footprint([HOST], servers, [port], kind, is_indirect=is_indirect)
    facts = {"judgement": judgement, "kind": kind, "first_seen": first, "last_seen": last, "footprint": footprint}
    return Verdict(number=1, incident_id="", note="", given_at=last, score=5, **facts)


def labels_by(standing, flows, names=None):
    verdicts = VerdictLabels(standing)
    labelled = verdicts.labelled(flows, None if names is None else verdicts.carriers_in(names))
    return [label and (label[1:] or "benign") for label in labelled["label"]]


def test_a_flow_needs_the_host_the_server_the_port_and_the_time():
    flows = calls(HOST, [STRANGER], NOON + np.array([0, 1, 2, 3, -60, HOUR + 60])).with_columns(
        src_ip=pl.Series([HOST, MOVER, HOST, HOST, HOST, HOST]),
        dst_ip=pl.Series([STRANGER, STRANGER, DROP, STRANGER, STRANGER, STRANGER]),
        dst_port=pl.Series([443, 443, 443, 80, 443, 443]),
    )
    assert labels_by([verdict("attack", "beacon", [Server(STRANGER)], 443)], flows) == ["beacon", *[None] * 5]


@pytest.mark.parametrize(
    ("kind", "listed", "labelled"),
    [
        ("flood", {"hosts": [HOST, SPRAYER]}, [True, False, False]),
        ("flood", {}, [False, False, False]),
        (
            "address scan",
            {"servers": [Server(f"10.1.{n // 100}.{n % 100}") for n in range(10_000)]},
            [False, True, False],
        ),
        ("port scan", {"ports": list(range(1_000, 11_000))}, [False, False, True]),
    ],
    ids=["a crowd", "one flooder", "addresses", "ports"],
)
def test_a_list_that_was_cut_short_stands_for_any_value(kind, listed, labelled):
    flows = calls(HOST, [STRANGER, DROP, STRANGER], NOON + np.arange(3))
    flows = flows.with_columns(src_ip=pl.Series([MOVER, HOST, HOST]), dst_port=pl.Series([443, 443, 80]))
    narrow = verdict("attack", kind, [Server(STRANGER)], 443)
    labels = labels_by([replace(narrow, footprint=narrow.footprint._replace(**listed))], flows)
    assert [label == kind for label in labels] == labelled


def test_an_attack_wins_where_two_verdicts_overlap():
    servers, flows = [Server(STRANGER)], calls(HOST, [STRANGER], NOON + HOUR * np.array([0.1, 0.7, 1.3]))
    standing = [
        verdict("attack", "flood flows", servers, 443),
        verdict("benign", "novel", servers, 443, NOON + HOUR / 2),
    ]
    assert labels_by(standing, flows) == labels_by(standing[::-1], flows) == ["flood", "flood", "benign"]


def test_through_a_proxy_only_the_requests_for_the_domain_are_labelled():
    asked = calls(HOST, [PROXY], NOON + np.arange(4), port=3_128)
    passed_on = calls(PROXY, [STRANGER, DROP], NOON + np.arange(2))
    flows = pl.concat([asked, passed_on])
    names = name_events(flows, [f"cdn.{C2_DOMAIN}", "www.wikipedia.org"])
    standing = [verdict("attack", "beacon", [Server(PROXY, f"cdn.{C2_DOMAIN}", C2_DOMAIN)], 3_128, is_indirect=True)]
    assert labels_by(standing, flows, names) == ["beacon", None] * 3
    assert labels_by(standing, flows) == [None] * 6


def test_the_command_says_what_the_verdicts_labelled(site, cli, tmp_path):
    result = cli("train", *site.logs, "-o", tmp_path / "m.fvm", "--store", site.store, "--model", "baseline")
    rows = site.taught.training["verdicts"]["rows"]
    assert f"Verdicts:  6 in the store, which labelled {sum(rows.values()):,} flows (normal " in result.out
    assert flowvane.load(tmp_path / "m.fvm").training["verdicts"]["rows"] == rows


def test_the_command_says_when_they_labelled_nothing(site, cli, tmp_path):
    result = cli("train", site.logs[0], "-o", tmp_path / "m.fvm", "--store", site.store)
    assert result.status == 0
    assert "6 verdicts labelled no flow" in result.err


def test_a_missing_store_is_an_error_and_is_not_made(site, cli, tmp_path):
    result = cli("train", *site.logs, "-o", tmp_path / "m.fvm", "--store", tmp_path / "typo.db")
    assert "no such store" in result.err
    assert result.status != 0
    assert list(tmp_path.iterdir()) == []


def test_a_model_never_replaces_a_store(site, cli, tmp_path):
    store = shutil.copy(site.store, tmp_path / "site.db")
    assert "is also an input" in cli("train", *site.logs, "-o", store, "--store", store).err
    for output in (store, f"{store}-wal"):
        assert "belongs to a store" in cli("train", *site.logs, "-o", output).err
    with pytest.raises(flowvane.FlowvaneError, match="write to another file"):
        site.taught.save(store)
    assert store.read_bytes() == site.store.read_bytes()


@pytest.mark.parametrize(
    ("flows", "message"),
    [(BEACON.drop("src_ip"), "--store is for a sensor's flows"), (BEACON, "no flow that is not an attack")],
    ids=["no hosts", "only attacks"],
)
def test_flows_that_verdicts_cannot_teach_are_refused(site, flows, message):
    with pytest.raises(flowvane.InputError, match=message):
        flowvane.train(flows, store=site.store)
